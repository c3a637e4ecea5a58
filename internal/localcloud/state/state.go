// Package state keeps the local cloud's resources on disk.
package state

import (
	"bytes"
	"fmt"
	"time"

	bolt "go.etcd.io/bbolt"

	"mayfly.dev/mayfly/internal/localcloud/rest"
)

// DB is one file of tables.
type DB struct{ bolt *bolt.DB }

// Open opens or creates the file. Writes are not synced: they survive the process being killed, though not the host.
func Open(path string) (*DB, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: 10 * time.Second, NoSync: true, NoFreelistSync: true})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return &DB{db}, nil
}

// Close syncs and closes the file.
func (db *DB) Close() error {
	if err := db.bolt.Sync(); err != nil {
		return err
	}
	return db.bolt.Close()
}

// Table holds values of one type in order of their keys.
type Table[T any] struct {
	db   *bolt.DB
	name []byte
}

// NewTable names a table. It comes to exist with its first value.
func NewTable[T any](db *DB, name string) Table[T] { return Table[T]{db.bolt, []byte(name)} }

// Get returns nil for a key that has no value.
func (t Table[T]) Get(key string) (*T, error) {
	var found *T
	err := t.db.View(func(tx *bolt.Tx) error {
		table := tx.Bucket(t.name)
		if table == nil {
			return nil
		}
		data := table.Get([]byte(key))
		if data == nil {
			return nil
		}
		found = new(T)
		return rest.Unmarshal(data, found)
	})
	return found, err
}

// Put stores a value.
func (t Table[T]) Put(key string, value *T) error {
	data, err := rest.MarshalCompact(value)
	if err != nil {
		return err
	}
	return t.update(func(table *bolt.Bucket) error { return table.Put([]byte(key), data) })
}

// Delete removes a value, if there is one.
func (t Table[T]) Delete(key string) error {
	return t.update(func(table *bolt.Bucket) error { return table.Delete([]byte(key)) })
}

func (t Table[T]) update(change func(*bolt.Bucket) error) error {
	return t.db.Update(func(tx *bolt.Tx) error {
		table, err := tx.CreateBucketIfNotExists(t.name)
		if err != nil {
			return err
		}
		return change(table)
	})
}

// Scan visits the keys that have a prefix, starting at from, until visit returns false. visit must not write.
func (t Table[T]) Scan(prefix, from string, visit func(key string, value *T) bool) error {
	return t.db.View(func(tx *bolt.Tx) error {
		table := tx.Bucket(t.name)
		if table == nil {
			return nil
		}
		cursor := table.Cursor()
		for key, data := cursor.Seek([]byte(max(prefix, from))); key != nil && bytes.HasPrefix(key, []byte(prefix)); key, data = cursor.Next() {
			value := new(T)
			if err := rest.Unmarshal(data, value); err != nil || !visit(string(key), value) {
				return err
			}
		}
		return nil
	})
}

// All returns the values whose keys have a prefix.
func (t Table[T]) All(prefix string) ([]*T, error) {
	var values []*T
	err := t.Scan(prefix, "", func(_ string, value *T) bool {
		values = append(values, value)
		return true
	})
	return values, err
}
