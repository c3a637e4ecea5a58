package transfer

import (
	"encoding/binary"
	"io"
	"os"

	"mayfly.dev/mayfly/internal/cloud/store"
)

// Resumable is a file, open for reading and writing, in which a download may have been cut short.
type Resumable struct{ *os.File }

// journal says which parts of a Resumable file have arrived. It lies in the file, past the content's end, so the two
// cannot be separated. It need not be synced: a part that it vouches for is read back, and counts towards the checksum.
type journal struct {
	spans []span
	// file is nil if no journal is kept.
	file *os.File
	size int64
	// arrived has a byte for each span, as the earlier download left it.
	arrived []byte
}

// journalHeader comes before those bytes.
type journalHeader struct {
	Generation     store.Generation
	Size, PartSize int64
	CRC32C         uint32
}

// openJournal empties a Resumable file, unless it holds parts of this very object and they are wanted.
func openJournal(target io.WriterAt, object store.Object, partSize int64, resume bool) (journal, error) {
	j := journal{spans: cut(object.Size, partSize), size: object.Size}
	file, resumable := target.(Resumable)
	if !resumable {
		return j, nil
	}
	header := journalHeader{object.Generation, object.Size, partSize, object.CRC32C}
	if resume {
		if earlier, found := readJournal(file.File, header); found {
			return earlier, nil
		}
	}
	if info, err := file.Stat(); err != nil || info.Size() > 0 {
		// Only then, as ext4 flushes a file that was truncated when it is closed.
		if err := file.Truncate(0); err != nil {
			return j, err
		}
	}
	if len(j.spans) == 1 || object.Gzipped {
		return j, nil
	}
	j.file = file.File
	return j, binary.Write(io.NewOffsetWriter(file, object.Size), binary.BigEndian, header)
}

// readJournal keeps to the earlier download's parts, which may differ from those of today's.
func readJournal(file *os.File, want journalHeader) (journal, bool) {
	var found journalHeader
	tail := io.NewSectionReader(file, want.Size, want.Size)
	err := binary.Read(tail, binary.BigEndian, &found)
	if want.PartSize = found.PartSize; err != nil || found != want || found.PartSize <= 0 {
		return journal{}, false
	}
	arrived, err := io.ReadAll(tail)
	return journal{spans: cut(want.Size, found.PartSize), file: file, size: want.Size, arrived: arrived}, err == nil
}

func (j journal) has(part int) bool { return part < len(j.arrived) && j.arrived[part] == 1 }

func (j journal) note(part int) (err error) {
	if j.file != nil {
		_, err = j.file.WriteAt([]byte{1}, j.size+int64(binary.Size(journalHeader{})+part))
	}
	return err
}

func (j journal) remove() error {
	if j.file == nil {
		return nil
	}
	return j.file.Truncate(j.size)
}
