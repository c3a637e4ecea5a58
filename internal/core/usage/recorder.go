package usage

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"mayfly.dev/mayfly/internal/core/protocol"
)

const (
	mibPerGB = 1024
	// longestGap is the most time between two samples over which a GPU is taken to have stayed idle.
	longestGap = time.Minute
	maxXids    = 32
)

// figure gathers the readings of one quantity.
type figure struct {
	count     int
	sum, most float64
}

func figureOf(value *float64) figure {
	if value == nil {
		return figure{}
	}
	return figure{1, *value, *value}
}

func (f figure) plus(other figure) figure {
	return figure{f.count + other.count, f.sum + other.sum, max(f.most, other.most)}
}

func (f figure) shown(value float64) *float64 {
	if f.count == 0 {
		return nil
	}
	return new(math.Round(value*100) / 100)
}

func (f figure) mean() *float64   { return f.shown(f.sum / float64(f.count)) }
func (f figure) peak() *float64   { return f.shown(f.most) }
func (f figure) peakGB() *float64 { return f.shown(f.most / mibPerGB) }

// Span gathers one device's readings over a time.
type Span struct {
	last                               time.Time
	samples, whole                     int
	busy, memory, size, watts, celsius figure
}

// With returns the span with one more reading.
func (s Span) With(at time.Time, r Reading) Span {
	busy, memory := figureOf(r.BusyPercent), figureOf(r.MemoryMiB)
	return s.plus(Span{at, 1, min(busy.count, memory.count), busy, memory, figureOf(r.TotalMiB), figureOf(r.Watts), figureOf(r.Celsius)})
}

func (s Span) plus(later Span) Span {
	return Span{
		later.last, s.samples + later.samples, s.whole + later.whole,
		s.busy.plus(later.busy), s.memory.plus(later.memory), s.size.plus(later.size), s.watts.plus(later.watts), s.celsius.plus(later.celsius),
	}
}

// Point sums the span up.
func (s Span) Point() protocol.GPUPoint {
	return protocol.GPUPoint{At: shownTime(s.last), BusyPercent: s.busy.mean(), MemoryGB: s.memory.peakGB(), Watts: s.watts.mean(), Celsius: s.celsius.peak()}
}

func shownTime(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

// history is one device's, in spans that double in length whenever there would be too many.
type history struct {
	Device
	name   string
	latest Reading
	spans  []Span
}

func (h *history) add(at time.Time, r Reading) {
	h.name, h.latest = cmp.Or(r.Name, h.name), r
	if len(h.spans) == protocol.MaxUsagePoints && h.lastIsFull() {
		for i := range len(h.spans) / 2 {
			h.spans[i] = h.spans[2*i].plus(h.spans[2*i+1])
		}
		h.spans = h.spans[:len(h.spans)/2]
	}
	if len(h.spans) == 0 || h.lastIsFull() {
		h.spans = append(h.spans, Span{})
	}
	last := &h.spans[len(h.spans)-1]
	*last = last.With(at, r)
}

func (h *history) lastIsFull() bool { return h.spans[len(h.spans)-1].samples == h.spans[0].samples }

func (h *history) usage() protocol.GPUUsage {
	var all Span
	gpu := protocol.GPUUsage{Index: h.GPU, Name: h.name}
	for _, span := range h.spans {
		all, gpu.Points = all.plus(span), append(gpu.Points, span.Point())
	}
	if h.Slice != Whole {
		gpu.Slice = new(h.Slice)
	}
	gpu.Readings, gpu.BusyPercent, gpu.Watts, gpu.PeakCelsius = all.whole, all.busy.mean(), all.watts.mean(), all.celsius.peak()
	gpu.PeakMemoryGB, gpu.TotalMemoryGB = all.memory.peakGB(), all.size.peakGB()
	return gpu
}

// Recorder follows the devices of one command. Its size does not grow with the command's time.
type Recorder struct {
	from, to  time.Time
	samples   int
	histories []history
	// idleSince is zero unless the latest sample was idle.
	idleSince time.Time
	// blind counts the latest samples that did not tell some device's use.
	blind   int
	problem string
	faults  map[Fault]int
}

// NewRecorder starts with the command.
func NewRecorder(devices []Device, from time.Time) *Recorder {
	r := &Recorder{from: from, to: from, faults: map[Fault]int{}}
	for _, device := range devices {
		r.histories = append(r.histories, history{Device: device})
	}
	return r
}

// Add takes the next sample. One that lacks a device starts the idle time again, as the device may have worked.
func (r *Recorder) Add(s Sample) {
	idle, blind := true, false
	for i := range r.histories {
		h := &r.histories[i]
		reading := s.Readings[h.Device]
		idle, blind = idle && reading.idleAfter(h.latest), blind || !reading.tellsUse()
		h.add(s.At, reading)
	}
	switch {
	case !idle:
		r.idleSince = time.Time{}
	case r.idleSince.IsZero() || s.At.Sub(r.to) > longestGap:
		r.idleSince = s.At
	}
	if r.blind++; blind {
		r.problem = cmp.Or(s.Problem, r.problem)
	} else {
		r.blind = 0
	}
	r.samples, r.to = r.samples+1, s.At
}

// AddFault counts errors, and reports whether they are the first of their kind on the command's devices.
func (r *Recorder) AddFault(f Fault, count int) (first bool) {
	own := f.GPU == UnknownGPU || slices.ContainsFunc(r.histories, func(h history) bool { return h.GPU == f.GPU })
	if first = r.faults[f] == 0; !own || (first && len(r.faults) == maxXids) {
		return false
	}
	r.faults[f] += count
	return first
}

// Idle is for how long every device has been seen to do nothing.
func (r *Recorder) Idle() time.Duration {
	if r.idleSince.IsZero() {
		return 0
	}
	return r.to.Sub(r.idleSince)
}

// Blind is how many samples on end have not told some device's use.
func (r *Recorder) Blind() int { return r.blind }

// Empty reports whether there is nothing to tell.
func (r *Recorder) Empty() bool { return r.samples+len(r.faults) == 0 }

// Usage returns the figures so far.
func (r *Recorder) Usage(id string, attempt, node int) protocol.Usage {
	u := protocol.Usage{
		Version: protocol.Version, JobID: id, Attempt: attempt, Node: node, From: shownTime(r.from), To: shownTime(r.to),
		Samples: r.samples, IdleSeconds: r.Idle().Truncate(time.Millisecond).Seconds(), Xids: []protocol.Xid{}, Problem: r.problem,
	}
	for i := range r.histories {
		u.GPUs = append(u.GPUs, r.histories[i].usage())
	}
	for _, f := range SortedFaults(r.faults) {
		xid := protocol.Xid{Code: f.Xid, Count: r.faults[f]}
		if f.GPU != UnknownGPU {
			xid.GPU = new(f.GPU)
		}
		u.Xids = append(u.Xids, xid)
	}
	return u
}

// SortedFaults orders them by GPU and code.
func SortedFaults(counts map[Fault]int) []Fault {
	return slices.SortedFunc(maps.Keys(counts), func(a, b Fault) int { return cmp.Or(cmp.Compare(a.GPU, b.GPU), cmp.Compare(a.Xid, b.Xid)) })
}
