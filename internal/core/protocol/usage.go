package protocol

import (
	"fmt"
	"strings"
	"time"
)

// UsagePrefix holds the GPUs' figures. They are apart from the reports, so that no sample wakes the controller.
const UsagePrefix = "usage/"

// UsageName is one node's figures in one attempt.
func UsageName(id string, attempt, rank int) string {
	return fmt.Sprintf("%s%s/%d/%d.json", UsagePrefix, id, attempt, rank)
}

// UsageJob returns the ID of the job or task that a name from UsageName belongs to.
func UsageJob(name string) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(name, UsagePrefix), "/")
	return id
}

// Bounds of a Usage.
const (
	// MaxUsagePoints is for one GPU. In a longer run each point stands for more samples.
	MaxUsagePoints = 120
	MaxUsageBytes  = 1 << 20
)

// Usage is what one node's GPUs did while one attempt's command ran. A figure that was never read is null.
type Usage struct {
	Version int    `json:"version"`
	JobID   string `json:"job_id"`
	Attempt int    `json:"attempt"`
	Node    int    `json:"node"`
	// From is when the command started, and To when the GPUs were last sampled.
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	Samples int       `json:"samples"`
	// IdleSeconds is for how long, up to To, every one of the GPUs has been seen to do nothing.
	IdleSeconds float64    `json:"idle_seconds"`
	GPUs        []GPUUsage `json:"gpus"`
	Xids        []Xid      `json:"xids"`
	// Problem is why a sample last failed, if one has.
	Problem string `json:"problem,omitzero"`
}

// GPUUsage is the summary and the history of one GPU, or of one MIG slice of it.
type GPUUsage struct {
	// Index is the GPU's number on its VM. A slice has the power and temperature of the whole GPU.
	Index int    `json:"index"`
	Slice *int   `json:"slice"`
	Name  string `json:"name"`
	// Readings counts the samples that had both use and memory.
	Readings int `json:"readings"`
	// BusyPercent and Watts are means. A GB is 1024 MiB, as GPUs are sold.
	BusyPercent   *float64   `json:"busy_percent"`
	PeakMemoryGB  *float64   `json:"peak_memory_gb"`
	TotalMemoryGB *float64   `json:"total_memory_gb"`
	Watts         *float64   `json:"watts"`
	PeakCelsius   *float64   `json:"peak_celsius"`
	Points        []GPUPoint `json:"points,omitempty"`
}

// GPUPoint stands for the samples since the point before: their mean use and power, and their peak memory and temperature.
type GPUPoint struct {
	At          time.Time `json:"at"`
	BusyPercent *float64  `json:"busy_percent"`
	MemoryGB    *float64  `json:"memory_gb"`
	Watts       *float64  `json:"watts"`
	Celsius     *float64  `json:"celsius"`
}

// Xid counts one kind of error that NVIDIA's driver has logged.
type Xid struct {
	Code  int `json:"code"`
	Count int `json:"count"`
	// GPU is an index, or null if nvidia-smi never listed the GPU.
	GPU *int `json:"gpu"`
}
