package watch

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
)

// maxMetadata bounds what is read of a header, an index or a pickle.
const maxMetadata = 64 << 20

// closingRecords are added even to a file that nothing was written to.
var closingRecords = []string{"version", "byteorder", "serialization_id"}

// wholeTorch looks for the directory, which is written last, and in it for every tensor. PyTorch also
// writes the directory when an exception ends the save, such as that of a signal handler which exits.
func wholeTorch(file io.ReaderAt, size int64) bool {
	start := lastArchiveStart(file, size)
	archive, err := zip.NewReader(io.NewSectionReader(file, start, size-start), size-start)
	if err != nil {
		return false
	}
	records := map[string]bool{}
	for _, member := range archive.File {
		if !slices.Contains(closingRecords, path.Base(member.Name)) {
			records[member.Name] = true
		}
	}
	dir, pickle := pickleIn(archive)
	return len(records) > 0 && !slices.ContainsFunc(storageKeys(pickle), func(key string) bool { return !records[dir+"data/"+key] })
}

// lastArchiveStart is for a file to which torch.save has written several times. Each archive ends with three records
// of ZIP64, of which the second says how far the first is from the archive's start.
func lastArchiveStart(file io.ReaderAt, size int64) int64 {
	const recordsBytes, secondAt = 98, 56
	var second struct {
		Magic, Disk uint32
		FirstAt     int64
	}
	first := size - recordsBytes
	err := binary.Read(io.NewSectionReader(file, first+secondAt, recordsBytes), binary.LittleEndian, &second)
	if err != nil || second.Magic != 0x07064b50 || second.FirstAt < 0 || second.FirstAt > first {
		return 0
	}
	return first - second.FirstAt
}

// pickleIn returns as much as can be read of a torch.save file's pickle, and the directory that it is in.
func pickleIn(archive *zip.Reader) (dir string, pickle []byte) {
	for _, member := range archive.File {
		dir, name := path.Split(member.Name)
		if name != "data.pkl" || member.Method != zip.Store { // PyTorch does not compress.
			continue
		}
		if content, err := member.OpenRaw(); err == nil {
			pickle, _ = io.ReadAll(io.LimitReader(content, maxMetadata)) // A part says less, and nothing wrong.
		}
		return dir, pickle
	}
	return "", nil
}

// wholeSafetensors compares the length with the one that the header declares.
func wholeSafetensors(file io.ReaderAt, size int64) bool {
	content := io.NewSectionReader(file, 0, size)
	var headerSize int64
	if binary.Read(content, binary.LittleEndian, &headerSize) != nil || headerSize <= 0 || headerSize > maxMetadata {
		return false
	}
	var header map[string]struct {
		Offsets [2]int64 `json:"data_offsets"`
	}
	if json.NewDecoder(io.LimitReader(content, headerSize)).Decode(&header) != nil {
		return false
	}
	var end int64
	for _, tensor := range header {
		end = max(end, tensor.Offsets[1])
	}
	return size == 8+headerSize+end
}

// everyRank checks that files which each rank writes for itself are all there, if any is. The
// pattern's group is the rank, and the pickle in a torch.save file gives their number under a key.
func everyRank(dir *node, pattern *regexp.Regexp, counted *node, key string) error {
	ranks := map[int]bool{}
	world := 0
	for _, file := range filter(dir.children, named(pattern)) {
		rank, _ := strconv.Atoi(pattern.FindStringSubmatch(file.Name())[1]) // The group is digits.
		ranks[rank], world = true, max(world, rank+1)
	}
	if len(ranks) > 0 && counted != nil {
		world = max(world, pickledCount(counted, key))
	}
	if len(ranks) < world {
		return &lack{fmt.Errorf("only %d of its %d ranks have saved", len(ranks), world), func(names []string) bool {
			return len(slices.Compact(slices.Sorted(slices.Values(filter(names, pattern.MatchString))))) >= world
		}}
	}
	return nil
}

// pickleOf returns the pickle in a torch.save file, or nothing.
func pickleOf(n *node) []byte {
	file, err := n.open()
	if err != nil {
		return nil
	}
	defer file.Close()
	archive, err := zip.NewReader(file, n.Size())
	if err != nil {
		return nil
	}
	_, pickle := pickleIn(archive)
	return pickle
}

// pickledCount finds a small number under a key without running the pickle. It is 0 if there is none.
func pickledCount(n *node, key string) int {
	_, rest, _ := bytes.Cut(pickleOf(n), append(binary.LittleEndian.AppendUint32([]byte("X"), uint32(len(key))), key...))
	// The key is put in the memo, under an index of one byte or of four. K is a number of one byte.
	for opcode, length := range map[byte]int{opPut: 2, opLongPut: 5} {
		if len(rest) > length+1 && rest[0] == opcode && rest[length] == 'K' {
			return int(rest[length+1])
		}
	}
	return 0
}
