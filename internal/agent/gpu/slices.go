package gpu

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"mayfly.dev/mayfly/internal/core/usage"
)

// fullReport is the part of "nvidia-smi -q -x" about slices, of which --query-gpu knows nothing.
type fullReport struct {
	GPUs []struct {
		Address string `xml:"id,attr"`
		Slices  []struct {
			Index    int    `xml:"index"`
			Instance string `xml:"gpu_instance_id"`
			Used     string `xml:"fb_memory_usage>used"`
			Total    string `xml:"fb_memory_usage>total"`
		} `xml:"mig_devices>mig_device"`
		Processes *processList `xml:"processes"`
	} `xml:"gpu"`
}

type processList struct {
	// Problem is what nvidia-smi prints in place of a list that it cannot get.
	Problem   string `xml:",chardata"`
	Processes []struct {
		Instance string `xml:"gpu_instance_id"`
	} `xml:"process_info"`
}

// hasNoneOn reports whether the list is sure that no process is on a slice.
func (l *processList) hasNoneOn(instance string) bool {
	if l == nil || number(instance) == nil || !slices.Contains([]string{"", "None"}, strings.TrimSpace(l.Problem)) {
		return false
	}
	for _, p := range l.Processes {
		if p.Instance == instance || number(p.Instance) == nil {
			return false
		}
	}
	return true
}

func addSlices(readings map[usage.Device]usage.Reading, indexes map[string]int, text string) error {
	var report fullReport
	if err := xml.Unmarshal([]byte(text), &report); err != nil {
		return fmt.Errorf("nvidia-smi -q -x: %w", err)
	}
	for _, gpu := range report.GPUs {
		index, listed := indexes[busAddress(gpu.Address)]
		if !listed {
			continue
		}
		for _, slice := range gpu.Slices {
			r := readings[usage.Device{GPU: index, Slice: usage.Whole}]
			r.BusyPercent, r.MemoryMiB, r.TotalMiB = nil, number(slice.Used), number(slice.Total)
			r.Vacant = gpu.Processes.hasNoneOn(slice.Instance)
			readings[usage.Device{GPU: index, Slice: slice.Index}] = r
		}
	}
	return nil
}
