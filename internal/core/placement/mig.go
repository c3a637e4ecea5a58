package placement

// Profile is one way of cutting a GPU into equal MIG slices.
type Profile struct {
	Name string
	// Slices is how many one GPU gives.
	Slices int
}

// SlicedGPU is the one model that Mayfly cuts. An A100 in a VM needs a reboot to enter MIG mode.
const SlicedGPU = "H100"

// Profiles are those of an H100 with 80 GB.
var Profiles = []Profile{{"1g.10gb", 7}, {"1g.20gb", 4}, {"2g.20gb", 3}, {"3g.40gb", 2}, {"4g.40gb", 1}, {"7g.80gb", 1}}

// Slices returns how many slices of a profile one GPU gives, or zero if there is no such profile.
func Slices(profile string) int {
	for _, p := range Profiles {
		if p.Name == profile {
			return p.Slices
		}
	}
	return 0
}
