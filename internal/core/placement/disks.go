package placement

// SystemDiskGB is the size of a template's boot disk, which holds the image and the system.
const SystemDiskGB = 100

// ExtraDiskGB is what the boot disk must grow by for a job that asks for some free disk. The boot script puts the job's
// files on the local SSDs whenever those are large enough.
func (m Machine) ExtraDiskGB(wanted int) int {
	if wanted <= m.LocalSSDGB {
		return 0
	}
	return wanted
}
