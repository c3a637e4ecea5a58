// Package plaintext reads text files as editors, spreadsheets and PowerShell save them.
package plaintext

import (
	"bytes"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode removes a byte-order mark, and turns UTF-16 that has one into UTF-8. Other bytes stay as they are, valid or not.
func Decode(data []byte) []byte {
	// The decoder does not fail: it replaces what is not UTF-16.
	text, _, _ := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	return text
}

// UnixLines ends each line with LF, where it ended with CRLF or CR.
func UnixLines(text []byte) []byte {
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
}
