package importer

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A generation is a compute capability that software commonly insists on.
const (
	turing = 7.5
	ampere = 8.0 // bfloat16 and FlashAttention
	hopper = 9.0
)

type model struct {
	name       string
	memoryGB   float64
	capability float64
}

// ours are the GPUs of Mayfly's that stand in for others, from the smallest.
var ours = []model{{"T4", 16, turing}, {"L4", 24, 8.9}, {"A100", 40, ampere}, {"A100-80GB", 80, ampere}, {"H100", 80, hopper}}

var (
	// byEight come only by eight, so they stand in only where eight H100s are too small.
	byEight = []model{{"H200", 141, hopper}, {"B200", 180, hopper}}
	// rtxPro stands in for nothing, as it needs a newer CUDA than most images have and lacks Hopper's instructions.
	rtxPro = model{"RTX-PRO-6000", 96, hopper}
)

// others are GPUs that Mayfly lacks, each with the generation that can stand in for it.
var others = []model{
	{"K80", 12, 0}, {"M60", 8, 0}, {"P4", 8, 0}, {"P40", 24, 0}, {"P100", 16, 0}, {"V100", 16, 0}, {"T4G", 16, turing},
	{"A10", 24, ampere}, {"A10G", 24, ampere}, {"A16", 16, ampere}, {"A30", 24, ampere}, {"A40", 48, ampere},
	{"A4000", 16, ampere}, {"A4500", 20, ampere}, {"A5000", 24, ampere}, {"A6000", 48, ampere}, {"L40", 48, ampere}, {"L40S", 48, ampere},
	{"RTX3060", 12, ampere}, {"RTX3070", 8, ampere}, {"RTX3080", 12, ampere}, {"RTX3090", 24, ampere}, {"RTX4080", 16, ampere}, {"RTX4090", 24, ampere},
	{"RTX5090", 32, ampere}, {"RTXA4000", 16, ampere}, {"RTXA5000", 24, ampere}, {"RTXA6000", 48, ampere}, {"RTX6000", 48, ampere},
	{"RTX6000ADA", 48, ampere},
	{"H100NVL", 94, hopper}, {"GH200", 96, hopper}, {"GB200", 186, hopper}, {"B300", 288, hopper}, {"GB300", 288, hopper},
	{"MI210", 64, ampere}, {"MI250", 128, ampere}, {"MI250X", 128, ampere}, {"MI300", 192, hopper}, {"MI300X", 192, hopper}, {"MI325X", 256, hopper}, {"MI355X", 288, hopper},
}

// gpuWish is one alternative among the GPUs that a file asks for.
type gpuWish struct {
	at *value
	// name is empty where any GPU of that memory will do.
	name, vendor                  string
	count                         int
	memoryGB, totalGB, capability float64
}

var (
	notAGPU      = regexp.MustCompile(`(?i)^(tpu|google|intel|tenstorrent|inferentia|trainium|gaudi|v\d(e|p|litepod)?-\d|n[13]\d0$)`)
	memoryInName = regexp.MustCompile(`-(\d{1,3})GB?\b`)
	vendors      = []string{"nvidia", "amd", "google", "tpu", "intel", "tenstorrent"}
)

// parseGPUs reads the form that SkyPilot and dstack share: a vendor, names, a memory and a count between colons, in any order.
func parseGPUs(at *value, text string) []gpuWish {
	wish, names := gpuWish{at: at, count: 1}, ""
	for token := range strings.SplitSeq(strings.ReplaceAll(text, " ", ""), ":") {
		switch {
		case slices.Contains(vendors, strings.ToLower(token)):
			wish.vendor = strings.ToLower(token)
		case strings.IndexFunc(token, unicode.IsLetter) == 0:
			names = token
		case strings.ContainsFunc(token, unicode.IsLetter):
			wish.memoryGB = at.lowerEnd(token)
		default:
			wish.count = int(math.Ceil(at.lowerEnd(token)))
		}
	}
	return wish.forEach(strings.Split(names, ","))
}

func (w gpuWish) forEach(names []string) (wishes []gpuWish) {
	if len(names) == 0 {
		return []gpuWish{w}
	}
	for _, w.name = range names {
		wishes = append(wishes, w)
	}
	return wishes
}

// resolve returns the least that one GPU must be. Suffixes such as -SXM do not matter.
func (w gpuWish) resolve() (least model, known bool) {
	name := plainName(w.name)
	all := slices.Concat(ours, byEight, []model{rtxPro}, others)
	if i := slices.IndexFunc(all, func(m model) bool { return plainName(m.name) == family(name) }); i >= 0 {
		least, known = all[i], true
	}
	if parts := memoryInName.FindStringSubmatch(name); parts != nil {
		least.memoryGB, _ = strconv.ParseFloat(parts[1], 64) // The pattern admits digits only.
	}
	least.memoryGB, least.capability = max(least.memoryGB, w.memoryGB), max(least.capability, w.capability)
	return least, known || name == "" || least.memoryGB > 0
}

// plainName spells a GPU's name so that a dash comes only before a suffix.
func plainName(name string) string {
	name = strings.TrimPrefix(strings.TrimPrefix(strings.ToUpper(name), "NVIDIA-"), "TESLA-")
	return strings.NewReplacer("_", "-", "RTX-PRO-", "RTXPRO", "RTX-", "RTX").Replace(name)
}

func (w gpuWish) isAMD() bool {
	return w.vendor == "amd" || strings.HasPrefix(strings.ToUpper(w.name), "MI")
}

// nearest returns the index of the smallest of ours that is enough, or else of the largest.
func nearest(least model) int {
	enough := func(m model) bool { return m.memoryGB >= least.memoryGB && m.capability >= least.capability }
	if i := slices.IndexFunc(ours, func(m model) bool { return enough(m) && family(m.name) == least.name }); i >= 0 {
		return i
	}
	if i := slices.IndexFunc(ours, enough); i >= 0 {
		return i
	}
	return len(ours) - 1
}

func family(name string) string {
	family, _, _ := strings.Cut(name, "-")
	return family
}
