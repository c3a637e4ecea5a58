package protocol

import (
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"mayfly.dev/mayfly/internal/core/spec"
)

// DataKind is a part of what a job stores in the data bucket.
type DataKind string

// The kinds.
const (
	Code      DataKind = "code"
	Logs      DataKind = "logs"
	Snapshots DataKind = "snapshots"
	Artifacts DataKind = "artifacts"
)

// DataKinds lists them as reports do.
var DataKinds = []DataKind{Code, Logs, Snapshots, Artifacts}

// DataFolder is a top folder of the data bucket, in which each job has a folder named by its ID.
type DataFolder struct {
	Name string
	Kind DataKind
}

// DataFolders hold all of a job's data but its code, which is named by its content and may be other jobs' too.
var DataFolders = []DataFolder{{"logs", Logs}, {"logdirs", Logs}, {"checkpoints", Snapshots}, {"artifacts", Artifacts}}

// OwnerOf returns the job whose removal takes an ID's data with it: for a task or a lane, its array.
func OwnerOf(id string) string {
	if task, isTask := spec.ParseTask(id); isTask {
		return task.Array
	}
	array, _ := CutLane(id)
	return array
}

// FamilyOf returns what the IDs of a job, its retries and their tasks all begin with.
func FamilyOf(id string) string {
	family, _, _ := strings.Cut(id, ".")
	return family
}

// Use is some data that a job refers to.
type Use struct {
	// Job wrote it. It is empty for code.
	Job  string   `json:"job,omitzero"`
	Kind DataKind `json:"kind"`
	// Prefix starts the names of its objects. Without one it is all that Job, or its tasks, have of that kind.
	Prefix string `json:"prefix,omitzero"`
}

// UseOf says whose data a name or a prefix in the data bucket stands for, if it is any one job's or is code.
func UseOf(name string) (Use, bool) {
	top, rest, _ := strings.Cut(name, "/")
	if top == "workdirs" {
		return Use{Kind: Code, Prefix: name}, rest != "" && !strings.HasSuffix(rest, "/")
	}
	id, _, inFolder := strings.Cut(rest, "/")
	if !inFolder {
		// The address of an array's artifacts ends at the dot before a task's index.
		id, name = strings.TrimSuffix(id, "."), ""
	}
	for _, folder := range DataFolders {
		if folder.Name == top {
			return Use{Job: id, Kind: folder.Kind, Prefix: name}, spec.ValidReference(id)
		}
	}
	return Use{}, false
}

// UsesAt returns the data that one of a job's addresses stands for, if that is any job's or is code.
func UsesAt(address, dataBucket string) (uses []Use) {
	if arrays, ok := AddressedArrays(address); ok {
		for _, array := range arrays {
			uses = append(uses, Use{Job: array, Kind: Artifacts})
		}
		return uses
	}
	url, err := spec.ParseObjectURL(address)
	if err != nil || url.Bucket != dataBucket {
		return nil
	}
	if use, ok := UseOf(url.Name); ok {
		return []Use{use}
	}
	return nil
}

// KindsUnder returns the kinds of which a name in the data bucket holds every job's data: it is a top folder, or the bucket.
func KindsUnder(name string) (kinds []DataKind) {
	for _, folder := range DataFolders {
		if name == "" || strings.TrimSuffix(name, "/") == folder.Name {
			kinds = append(kinds, folder.Kind)
		}
	}
	return kinds
}

// Covers reports whether other is a part of this data.
func (u Use) Covers(other Use) bool {
	switch {
	case u.Kind != other.Kind:
		return false
	case u.Prefix == "":
		return u.Job == other.Job || u.Job == OwnerOf(other.Job)
	default:
		return strings.HasPrefix(other.Prefix, u.Prefix)
	}
}

// UserPrefix holds an empty object for each job that may refer to some data, named by that job's key. It is in the control
// bucket. A family of jobs has one, as a job that waits cannot know which of them it will take its inputs from.
func UserPrefix(use Use) string {
	if use.Kind == Code {
		return "uses/code/" + string(KeyOf(use.Prefix)) + "/"
	}
	return "uses/jobs/" + FamilyOf(use.Job) + "/"
}

// WideUserPrefix is UserPrefix for the jobs with an address that spans every job's folder.
const WideUserPrefix = "uses/all/"

// KeptPrefix holds an empty object for each job of whose data something was kept for one job, named by the former's key.
// It is in the control bucket.
func KeptPrefix(keeper Key) string { return "kept/" + string(keeper) + "/" }

// CondemnedName holds the Condemned of some code, in the control bucket.
func CondemnedName(code string) string { return "condemned/" + string(KeyOf(code)) + ".json" }

// Condemned says that an upload of some code is deleted, or about to be. A later upload has a higher generation.
type Condemned struct {
	Version    int   `json:"version"`
	Generation int64 `json:"generation"`
}

// ExpiryPrefix holds an empty object for each job whose data the sweep must look at some day, in the control bucket.
const ExpiryPrefix = "expiries/"

// ExpiryName sorts by time, so the sweep lists only as far as what is due. The time is rounded up.
func ExpiryName(key Key, at time.Time) string {
	return fmt.Sprintf("%s%012d-%s", ExpiryPrefix, at.Unix()+1, key)
}

var uploadPattern = regexp.MustCompile(`^workdirs/([0-9a-f]{64})\.tar\.gz$`)

// UploadKey stands for some code in the place of a job's key in an ExpiryName. Only code that the CLI has named has one.
func UploadKey(code string) (Key, bool) {
	parts := uploadPattern.FindStringSubmatch(code)
	if parts == nil {
		return "", false
	}
	return Key("code-" + parts[1]), true
}

// UploadOf returns the code that an UploadKey stands for.
func UploadOf(key Key) (string, bool) {
	hash, ok := strings.CutPrefix(string(key), "code-")
	return WorkdirName(hash), ok
}

// ParseExpiry reads what ExpiryName wrote. A stray object is due at once, and names no job.
func ParseExpiry(name string) (Key, time.Time) {
	digits, key, _ := strings.Cut(path.Base(name), "-")
	seconds, _ := strconv.ParseInt(digits, 10, 64)
	return Key(key), time.Unix(seconds, 0)
}

// The ledger of sizes: the entries that the sweep has yet to file, and the pages that it files them in.
const (
	NewSizePrefix  = "sizes/new/"
	SizePagePrefix = "sizes/pages/"
)
