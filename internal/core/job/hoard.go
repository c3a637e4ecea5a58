package job

import (
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
	"mayfly.dev/mayfly/internal/core/spec"
)

// KeepAdvice is what "keep: newest" would save on each restore.
type KeepAdvice struct {
	SupersededBytes int64   `json:"superseded_bytes"`
	Seconds         float64 `json:"seconds"`
	USD             float64 `json:"usd"`
}

// keepAdvice returns nil until restoring the superseded checkpoints would take longer than a start.
func (r View) keepAdvice(newest protocol.Snapshot) *KeepAdvice {
	last := r.lastAttempt()
	if r.Job.Keep == spec.KeepNewest || newest.SupersededBytes <= 0 || last == nil {
		return nil
	}
	wasted := r.restoreSeconds(newest.SupersededBytes)
	if wasted <= r.startSeconds() {
		return nil
	}
	usdPerHour := r.Hosts[len(r.Hosts)-1].USDPerHour * float64(r.Job.VMs())
	return &KeepAdvice{SupersededBytes: newest.SupersededBytes, Seconds: wasted, USD: wasted / time.Hour.Seconds() * usdPerHour}
}

// restoreSeconds goes by the job's latest restore that says something of the link's rate, or else by the rate that a budget allows for.
func (r View) restoreSeconds(bytes int64) float64 {
	perByte := uploadPerGB.Seconds() / 1e9
	for i, a := range r.Attempts {
		restored, took := a.Report.RestoredFrom.Bytes, time.Duration(a.Report.Start.Restore)
		fromDisk := i > 0 && r.Attempts[i-1].Outcome == OutcomeFailed
		// A small restore is mostly the wait for Storage's answers.
		large := restored > min(bytes/10, 1e9)
		if large && !fromDisk && took > 0 {
			perByte = took.Seconds() / float64(restored)
		}
	}
	return perByte * float64(bytes)
}

// startSeconds is how long the job's latest start on a new VM took, less its restore.
func (r View) startSeconds() float64 {
	took := placement.GoogleTiming.Restart.Seconds()
	for i, a := range r.Attempts {
		if !a.Report.Start.BootedAt.IsZero() && a.CommandRan() {
			start := coldStart(r.Hosts[i], a.Report.Start)
			took = start.Create + start.Boot + start.Fetch + start.Setup
		}
	}
	return took
}
