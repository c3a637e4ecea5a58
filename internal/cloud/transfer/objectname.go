package transfer

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

// maxObjectName is Storage's limit, in bytes.
const maxObjectName = 1024

// objectName gives a path under dir a name that Storage allows, that fits in room, and that no other path there gets.
func objectName(dir, file string, room int) string {
	file, isFolder := strings.CutSuffix(file, "/")
	parts := strings.Split(file, "/")
	for i, part := range parts {
		if !utf8.ValidString(part) || strings.ContainsAny(part, "\r\n") {
			parts[i] = escape(part)
			// A neighbour may have that very name. No escaped name ends in a percent sign.
			for exists(filepath.Join(dir, parts[i])) {
				parts[i] += "%"
			}
		}
		dir = filepath.Join(dir, part)
	}
	name, last := strings.Join(parts, "/"), parts[len(parts)-1]
	if isFolder {
		name, last = name+"/", last+"/"
	}
	if len(name) > room {
		return fmt.Sprintf("%016x/%s", xxhash.Sum64String(path.Join(parts[:len(parts)-1]...)), last)
	}
	return name
}

func exists(file string) bool {
	_, err := os.Lstat(file)
	return err == nil
}

// escape replaces line breaks and bytes that are not UTF-8, and the percent sign too, so that two names never give one.
func escape(part string) string {
	var name strings.Builder
	for len(part) > 0 {
		r, size := utf8.DecodeRuneInString(part)
		if r == '\n' || r == '\r' || r == '%' || (r == utf8.RuneError && size == 1) {
			fmt.Fprintf(&name, "%%%02X", part[0])
		} else {
			name.WriteString(part[:size])
		}
		part = part[size:]
	}
	return name.String()
}
