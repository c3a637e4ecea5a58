package watch

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"path"
	"regexp"
	"slices"
	"unicode/utf8"
)

// headBytes is how much of a file tells its format.
const headBytes = 512

// format is a kind of file that shows whether it was written to its end.
type format struct {
	// layout is set for a file of tensors. One of those that is cut short is never saved. A job may have its own use
	// for a file of another format that does not parse, so that is held against it only if its writer was interrupted.
	layout string
	whole  func(file io.ReaderAt, size int64) bool
}

var (
	torchFormat       = &format{"torch", wholeTorch}
	safetensorsFormat = &format{"safetensors", wholeSafetensors}
	zipFormat         = &format{whole: wholeZip}
	jsonFormat        = &format{whole: wholeJSON}
	pickleFormat      = &format{whole: endsWith(".")}
	parquetFormat     = &format{whole: endsWith("PAR1")}

	torchName = regexp.MustCompile(`\.(pt|pth|ckpt|pth\.tar)$`)
	zipMagic  = []byte("PK\x03\x04")
)

// formatOf goes by a file's first bytes and, where they are too few to tell, by its name. It returns nil for any other file.
func formatOf(name string, head []byte) *format {
	const lengthBytes = 8
	extension, isZip := path.Ext(name), bytes.HasPrefix(head, zipMagic)
	switch {
	case extension == ".distcp":
		return nil // It begins as a torch.save file does, and may go on with anything. Its layout proves it.
	case isZip && (bytes.Contains(head, []byte("/data.pkl")) || torchName.MatchString(name) || extension == ".bin"):
		return torchFormat
	case bytes.HasPrefix(zipMagic, head) && torchName.MatchString(name): //nolint:gocritic // The file may end within the magic.
		return torchFormat
	case len(head) >= lengthBytes && binary.LittleEndian.Uint64(head) <= maxMetadata && (extension == ".safetensors" || bytes.Contains(head, []byte(`"data_offsets"`))):
		return safetensorsFormat
	case len(head) == 0 && extension == ".safetensors":
		return safetensorsFormat
	case isZip || (len(head) == 0 && (extension == ".zip" || extension == ".npz")):
		return zipFormat
	case extension == ".json":
		return jsonFormat
	case (extension == ".pkl" || extension == ".pickle") && (len(head) == 0 || head[0] == 0x80):
		return pickleFormat
	case extension == ".parquet" && (len(head) == 0 || bytes.HasPrefix(head, []byte("PAR1"))):
		return parquetFormat
	default:
		return nil
	}
}

func isTensors(n *node) bool { return n.isFile() && n.format != nil && n.format.layout != "" }

func isText(head []byte) bool {
	if len(head) == headBytes {
		// It may end within a character.
		for cut := 0; cut < utf8.UTFMax-1 && !utf8.Valid(head); cut++ {
			head = head[:len(head)-1]
		}
	}
	return utf8.Valid(head) && !slices.Contains(head, 0)
}

func isSQLite(head []byte) bool { return bytes.HasPrefix(head, []byte("SQLite format 3\x00")) }

func wholeZip(file io.ReaderAt, size int64) bool {
	_, err := zip.NewReader(file, size)
	return err == nil
}

// wholeJSON also takes several values in a row, as many a file of lines is called .json. It passes one that is too large to hold.
func wholeJSON(file io.ReaderAt, size int64) bool {
	if size > maxMetadata {
		return true
	}
	text, err := io.ReadAll(io.NewSectionReader(file, 0, size))
	values := json.NewDecoder(bytes.NewReader(notNumbers.ReplaceAll(text, []byte("null"))))
	for err == nil {
		err = values.Decode(&json.RawMessage{})
	}
	return size > 0 && err == io.EOF //nolint:errorlint // The decoder returns it bare.
}

func endsWith(end string) func(io.ReaderAt, int64) bool {
	return func(file io.ReaderAt, size int64) bool {
		return size > int64(len(end)) && bytes.HasSuffix(tailOf(file, size), []byte(end))
	}
}

// tailBytes is how much of a file's end is kept, to tell later whether the file has only grown.
const tailBytes = 128

// tailOf reads the bytes that come last before an offset.
func tailOf(file io.ReaderAt, end int64) []byte {
	tail := make([]byte, min(end, tailBytes))
	n, _ := file.ReadAt(tail, end-int64(len(tail))) // Too few match nothing.
	return tail[:n]
}

// wholeLines returns the length of a file's start up to its last line break.
func wholeLines(file io.ReaderAt, size int64) (int64, error) {
	block := make([]byte, 64<<10)
	for end := size; end > 0; end -= int64(len(block)) {
		start := max(end-int64(len(block)), 0)
		if _, err := file.ReadAt(block[:end-start], start); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(block[:end-start], '\n'); i >= 0 {
			return start + int64(i) + 1, nil
		}
	}
	return 0, nil
}

// endsInHalfARow reports whether a file has a JSON object on each line, but for a last one that breaks off.
func endsInHalfARow(file io.ReaderAt, size int64) bool {
	lines, err := wholeLines(file, size)
	if err != nil || lines == 0 || lines == size {
		return false
	}
	first := make([]byte, 1)
	_, err = file.ReadAt(first, lines)
	return err == nil && first[0] == '{' && bytes.HasSuffix(tailOf(file, lines), []byte("}\n")) && !wholeJSON(io.NewSectionReader(file, lines, size-lines), size-lines)
}
