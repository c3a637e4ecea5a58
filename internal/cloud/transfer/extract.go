package transfer

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// The ways in which an archive, or a set of objects, can be at fault.
var (
	ErrUnsafePath = errors.New("would land outside its folder")
	ErrNotArchive = errors.New("not a whole tar.gz archive")
	ErrOverLimit  = errors.New("over the limit")
)

// maxPath is Linux's own limit. Without it, one entry could make any number of folders.
const maxPath = 4096

// Limits bound what an archive unpacks to.
type Limits struct {
	Bytes int64
	// Files counts every entry: links and folders too.
	Files int
}

// WorkdirLimits hold for every workdir, whoever packed it. The size is that of a VM's default disk.
var WorkdirLimits = Limits{Bytes: 100e9, Files: 500_000}

// Extract unpacks a workdir's tar.gz under root. Neither a name nor a link can make it write elsewhere.
func Extract(archive io.Reader, root *os.Root) error { return WorkdirLimits.Extract(archive, root) }

// Extract refuses the entry that passes a limit before it writes any of it.
func (l Limits) Extract(archive io.Reader, root *os.Root) error {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotArchive, err)
	}
	entries := tar.NewReader(unzipped)
	for left := l; ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%w: %w", ErrNotArchive, err)
		case len(header.Name) > maxPath:
			return fmt.Errorf("the name %.100q... is %w of %d bytes", header.Name, ErrOverLimit, maxPath)
		case !filepath.IsLocal(header.Name):
			return fmt.Errorf("%q %w", header.Name, ErrUnsafePath)
		case left.Files == 0:
			return fmt.Errorf("the archive is %w of %d files; name data under inputs instead", ErrOverLimit, l.Files)
		case header.Size > left.Bytes:
			return fmt.Errorf("with %q the archive is %w of %g GB unpacked; name data under inputs instead", header.Name, ErrOverLimit, float64(l.Bytes)/1e9)
		}
		left.Files, left.Bytes = left.Files-1, left.Bytes-max(header.Size, 0)
		if err := extractEntry(root, header, entries); err != nil {
			return err
		}
	}
}

func extractEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	name := filepath.Clean(header.Name)
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, 0o777)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	case tar.TypeReg, tar.TypeGNUSparse:
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, header.FileInfo().Mode().Perm()|0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		if _, onDisk := errors.AsType[*fs.PathError](err); err != nil && !onDisk {
			err = fmt.Errorf("%w: %q: %w", ErrNotArchive, header.Name, err)
		}
		return errors.Join(err, file.Close())
	default:
		return nil // Devices, FIFOs, and the comment that git archive puts first.
	}
}
