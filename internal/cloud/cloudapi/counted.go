package cloudapi

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
)

// Counting returns an Access whose streams add to a count all the bytes that they send and receive.
func (a Access) Counting(bytes *atomic.Int64) Access {
	a.streamed = bytes
	return a
}

func countOn(transport *http.Transport, bytes *atomic.Int64) {
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return countedConn{conn, bytes}, nil
	}
}

type countedConn struct {
	net.Conn
	bytes *atomic.Int64
}

func (c countedConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.bytes.Add(int64(n))
	return n, err
}

func (c countedConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.bytes.Add(int64(n))
	return n, err
}
