package usage

import "fmt"

// xidMeanings holds the common codes of NVIDIA's catalog, and where each points.
var xidMeanings = map[int]string{
	13:  "an exception in a kernel, most often the program's",
	31:  "an access to a bad address, most often the program's",
	43:  "the program faulted and was stopped",
	48:  "an uncorrectable memory error; the hardware is at fault",
	74:  "an NVLink error; the hardware is at fault",
	79:  "the GPU has fallen off the bus; the hardware is at fault",
	94:  "a contained memory error; the hardware is at fault",
	95:  "an uncontained memory error; the hardware is at fault",
	119: "the GPU's firmware did not answer",
}

// XidWarning tells a job's owner of a fault.
func XidWarning(f Fault) string {
	warning := fmt.Sprintf("GPU %d had the error Xid %d", f.GPU, f.Xid)
	if f.GPU == UnknownGPU {
		warning = fmt.Sprintf("a GPU of its VM had the error Xid %d", f.Xid)
	}
	if meaning := xidMeanings[f.Xid]; meaning != "" {
		warning += ": " + meaning
	}
	return warning
}
