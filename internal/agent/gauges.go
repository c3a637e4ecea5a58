package agent

import (
	"context"
	"encoding/xml"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"mayfly.dev/mayfly/internal/core/usage"
)

// sampleLimit is how long nvidia-smi may take. On eight GPUs under load it can need some seconds.
const sampleLimit = 20 * time.Second

// The name is last, as it is the one field that could hold a comma.
const gpuFields = "index,pci.bus_id,utilization.gpu,memory.used,memory.total,power.draw,temperature.gpu,name"

// gauges is Gauges through nvidia-smi and the kernel's log. The tasks of a VM share its samples.
type gauges struct {
	driver driver
	limit  time.Duration

	mu     sync.Mutex
	log    kernelLog
	latest usage.Sample
	// answered is closed when the call under way returns. It is nil while there is none.
	answered chan struct{}
	// indexes holds each GPU that was ever listed, by its address. One that has failed may be listed no more.
	indexes map[string]int
}

func newGauges(d driver, logPath string) *gauges {
	return &gauges{driver: d, limit: sampleLimit, log: kernelLog{path: logPath}, indexes: map[string]int{}}
}

// Sample starts no call beside one that hangs: a process that is stuck in the driver cannot be killed.
func (g *gauges) Sample(ctx context.Context, notBefore time.Time, sliced bool) usage.Sample {
	hung := time.After(g.limit)
	for {
		latest, answered := g.ask(notBefore, sliced)
		if answered == nil {
			return latest
		}
		select {
		case <-answered:
		case <-hung:
			return usage.Sample{At: time.Now(), Problem: fmt.Sprintf("nvidia-smi did not answer within %s", g.limit)}
		case <-ctx.Done():
			return usage.Sample{At: time.Now()}
		}
	}
}

// ask returns a sample that is new enough, or else when to ask again.
func (g *gauges) ask(notBefore time.Time, sliced bool) (usage.Sample, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.latest.At.Before(notBefore) {
		return g.latest, nil
	}
	if g.answered == nil {
		g.answered = make(chan struct{})
		go g.measure(sliced)
	}
	return usage.Sample{}, g.answered
}

func (g *gauges) measure(sliced bool) {
	// After its callers have given up, so that they can tell why.
	ctx, cancel := context.WithTimeout(context.Background(), 2*g.limit)
	defer cancel()
	sample := usage.Sample{At: time.Now()}
	// With one GPU lost it fails, and may still list the others.
	table, err := g.driver.call(ctx, "--query-gpu="+gpuFields, "--format=csv,noheader,nounits")
	var indexes map[string]int
	if sample.Readings, indexes = parseGPUs(table); err == nil && sliced {
		var report string
		if report, err = g.driver.call(ctx, "-q", "-x"); err == nil {
			err = addSlices(sample.Readings, indexes, report)
		}
	}
	if err != nil {
		sample.Problem = err.Error()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for address, index := range indexes {
		g.indexes[address] = index
	}
	close(g.answered)
	g.latest, g.answered = sample, nil
}

func (g *gauges) Faults() map[usage.Fault]int {
	g.mu.Lock()
	defer g.mu.Unlock()
	faults := map[usage.Fault]int{}
	for logged, count := range g.log.xids() {
		index, known := g.indexes[logged.address]
		if !known {
			index = usage.UnknownGPU
		}
		faults[usage.Fault{GPU: index, Xid: logged.code}] += count
	}
	return faults
}

// parseGPUs passes over whatever is not a row, such as a complaint about one GPU.
func parseGPUs(table string) (readings map[usage.Device]usage.Reading, indexes map[string]int) {
	readings, indexes = map[usage.Device]usage.Reading{}, map[string]int{}
	columns := strings.Count(gpuFields, ",") + 1
	for line := range strings.Lines(table) {
		cells := strings.SplitN(line, ",", columns)
		index, err := strconv.Atoi(strings.TrimSpace(cells[0]))
		if err != nil || len(cells) < columns {
			continue
		}
		r := usage.Reading{BusyPercent: number(cells[2]), MemoryMiB: number(cells[3]), TotalMiB: number(cells[4]), Watts: number(cells[5]), Celsius: number(cells[6])}
		if name := strings.TrimSpace(cells[7]); !strings.HasPrefix(name, "[") {
			r.Name = fmt.Sprintf("%.100s", name)
		}
		readings[usage.Device{GPU: index, Slice: usage.Whole}], indexes[busAddress(cells[1])] = r, index
	}
	return readings, indexes
}

// number is nil for [N/A], [Not Supported], [GPU is lost], and whatever else stands in for a figure.
func number(text string) *float64 {
	value, err := strconv.ParseFloat(strings.TrimSuffix(strings.TrimSpace(text), " MiB"), 64)
	if err != nil || value < 0 || math.IsNaN(value) || value > math.MaxInt32 {
		return nil
	}
	return &value
}

var pciAddress = regexp.MustCompile(`[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}`)

// busAddress is the same for nvidia-smi's 00000000:8A:00.0 and the kernel's 0000:8a:00.
func busAddress(text string) string { return pciAddress.FindString(strings.ToLower(text)) }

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
	// Excuse stands where the list could not be had.
	Excuse    string `xml:",chardata"`
	Processes []struct {
		Instance string `xml:"gpu_instance_id"`
	} `xml:"process_info"`
}

// spares reports whether the list is sure that no process is on a slice.
func (l *processList) spares(instance string) bool {
	if l == nil || number(instance) == nil || !slices.Contains([]string{"", "None"}, strings.TrimSpace(l.Excuse)) {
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
			r.BusyPercent, r.MemoryMiB, r.TotalMiB, r.Vacant = nil, number(slice.Used), number(slice.Total), gpu.Processes.spares(slice.Instance)
			readings[usage.Device{GPU: index, Slice: slice.Index}] = r
		}
	}
	return nil
}
