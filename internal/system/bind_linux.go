package system

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Bind mounts a directory at another path too, for as long as this process lives.
func Bind(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount %s at %s: %w", source, target, err)
	}
	// This is never closed. It keeps a shutdown from unmounting the path under the last upload.
	_, err := unix.Open(target, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return err
}
