package workdir

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Pack writes the listing as a tar.gz and returns the hash of its content. Times, owners and the
// umask are left out, so that two checkouts of one commit are the same job.
func (l *Listing) Pack(out io.Writer) (string, error) {
	zipped, err := gzip.NewWriterLevel(out, gzip.BestSpeed)
	if err != nil {
		return "", err
	}
	archive, hash := tar.NewWriter(zipped), sha256.New()
	for _, file := range l.Files {
		if err := l.add(archive, hash, file); err != nil {
			return "", fmt.Errorf("pack %s: %w", file.Path, err)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), errors.Join(archive.Close(), zipped.Close())
}

func (l *Listing) add(archive *tar.Writer, hash io.Writer, file File) error {
	source := filepath.Join(l.Dir, file.Path)
	header := &tar.Header{Name: file.Path, Mode: 0o755}
	switch {
	case file.mode.IsDir():
		header.Typeflag = tar.TypeDir
	case file.mode.Type() == fs.ModeSymlink:
		header.Typeflag, header.Linkname = tar.TypeSymlink, file.target
	default:
		header.Typeflag, header.Size = tar.TypeReg, file.Size
		if file.mode&0o100 == 0 {
			header.Mode = 0o644
		}
	}
	// Hashed apart from the archive, whose bytes may differ between versions of Go.
	fmt.Fprintf(hash, "%c %o %d %q %q\n", header.Typeflag, header.Mode, header.Size, header.Name, header.Linkname)
	if err := archive.WriteHeader(header); err != nil || header.Typeflag != tar.TypeReg {
		return err
	}
	content, err := os.Open(source)
	if err != nil {
		return err
	}
	defer content.Close()
	// A file that grows meanwhile, such as the log of this very command, is taken as it was listed.
	_, err = io.CopyN(io.MultiWriter(archive, hash), content, file.Size)
	return err
}
