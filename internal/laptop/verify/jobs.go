package verify

import (
	"context"
	"embed"
	"fmt"
	"maps"
	"strconv"
	"time"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/spec"
)

// The jobs' names.
const (
	firstJob        = "first"
	hangJob         = "hang"
	uploadJob       = "upload"
	downloadJob     = "download"
	containerJob    = "container"
	preemptJob      = "preempt"
	shutdownJob     = "shutdown"
	secretJob       = "secret"
	refusalJob      = "refusal"
	gpuJob          = "gpu"
	gpuContainerJob = "gpu-container"
	migJob          = "mig"
)

// jobNames is the order in which a report lists them.
var jobNames = []string{
	firstJob, hangJob, uploadJob, downloadJob, containerJob, preemptJob, shutdownJob, secretJob, refusalJob, gpuJob, gpuContainerJob, migJob,
}

const (
	jobTimeout = 6 * time.Minute
	// Retain has the deployment delete the jobs' data by itself, should this program be killed.
	Retain = 6 * time.Hour

	extraDiskGB, shmGB = 20, 3
	// transferCPUs chooses a machine whose network is fast enough to show a limit of Google's.
	transferCPUs = 8
	absentSecret = "mayfly-verify-absent"
	// gpuIdleTime is for how long the GPU job leaves its GPU alone.
	gpuIdleTime = 30 * time.Second
)

// pace holds what is made smaller on the local cloud, where its size would show nothing.
type pace struct {
	// shardBytes is an eighth of the checkpoint whose transfer is timed.
	shardBytes int
	// slowSave is how long a preempted job takes to save. It is most of what the manual promises.
	slowSave time.Duration
	// idle is for how long a hung job must be seen to do nothing.
	idle time.Duration
	// lag is how long Logging and Monitoring may take to show what was written.
	lag time.Duration
}

func paceFor(local bool) pace {
	if local {
		return pace{shardBytes: 2e6, slowSave: time.Second, idle: time.Millisecond, lag: 10 * time.Second}
	}
	return pace{shardBytes: 500e6, slowSave: 75 * time.Second, idle: 30 * time.Second, lag: 3 * time.Minute}
}

// step is a job, and what is done to it.
type step struct {
	name string
	job  spec.Job
	// vms is how many the job should get, which may all exist at once.
	vms int
	// after is a job that must have succeeded. All wait for the first, as what stops it would stop each.
	after string
	// skipped says why the job is not run.
	skipped string
	// steer acts on the job while it runs. Without it the job is only waited for.
	steer func(*follower, context.Context) error
}

//go:embed scripts
var scripts embed.FS

func script(name string) string {
	text, err := scripts.ReadFile("scripts/" + name)
	if err != nil {
		panic(err) // The names are constants.
	}
	return string(text)
}

// newStep is for a job on one small VM. That is bought on demand, so that no preemption spoils it.
func (v *Verification) newStep(name, scriptName string) step {
	j := spec.Job{
		ID: v.jobID(name), Name: "mayfly verify: " + name, Labels: map[string]string{Label: v.ID},
		GPU: spec.GPUs{{Model: placement.NoGPU}}, Capacity: []placement.Capacity{placement.OnDemand}, Regions: []string{v.homeRegion()},
		Timeout: spec.Duration(jobTimeout), Retain: spec.Retain(Retain),
		Env: map[string]string{"OWN_VM": "yes"}, Run: spec.Command{Script: script("common.sh") + script(scriptName)},
	}
	if v.local {
		j.Env["OWN_VM"] = ""
	}
	maps.Copy(j.Labels, v.options.Labels)
	return step{name: name, job: j, vms: 1, after: firstJob}
}

// plan makes the steps. The quota on disks is the region's, or nil if it has none.
func (v *Verification) plan(diskQuotaGB *int) {
	v.first = v.newStep(firstJob, "first.sh")
	v.first.after = ""
	v.tracks = [][]step{v.troubledSteps(diskQuotaGB), v.calmSteps(), v.gpuSteps()}
}

// steps returns pointers to all.
func (v *Verification) steps() []*step {
	all := []*step{&v.first}
	for _, track := range v.tracks {
		for i := range track {
			all = append(all, &track[i])
		}
	}
	return all
}

// troubledSteps are the jobs that lose their VM, or are refused something.
func (v *Verification) troubledSteps(diskQuotaGB *int) []step {
	preempt := v.newStep(preemptJob, "save.sh")
	preempt.job.Capacity, preempt.job.Env["SAVE_SECONDS"] = []placement.Capacity{placement.Spot}, wholeSeconds(v.pace.slowSave)
	preempt.vms, preempt.steer = 2, (*follower).preempt

	shutdown := v.newStep(shutdownJob, "save.sh")
	shutdown.job.Env["SAVE_SECONDS"] = "0"
	shutdown.vms, shutdown.steer = 2, (*follower).deleteVM

	secret := v.newStep(secretJob, "first.sh")
	secret.job.Secrets = map[string]string{"ABSENT": absentSecret}

	// Operators may not create VMs, so the one refusal that can be had at will is that of a disk beyond the quota.
	refusal := v.newStep(refusalJob, "first.sh")
	refusal.vms, refusal.steer = 0, (*follower).awaitRefusal
	if diskQuotaGB != nil && *diskQuotaGB < int(spec.MaxSize) {
		refusal.job.Disk = spec.Size(*diskQuotaGB + 1)
	} else {
		refusal.skipped = "no one disk can exceed the region's quota"
	}
	return []step{preempt, shutdown, secret, refusal}
}

// calmSteps are the jobs that keep their VM.
func (v *Verification) calmSteps() []step {
	hang := v.newStep(hangJob, "hang.sh")
	hang.job.Retries, hang.job.Disk, hang.job.ShmSize = 1, extraDiskGB, shmGB
	hang.steer = (*follower).watchAndCancel

	upload := v.newStep(uploadJob, "upload.sh")
	upload.job.CPUs, upload.job.Env["SHARD_BYTES"] = transferCPUs, strconv.Itoa(v.pace.shardBytes)

	artifacts := spec.ObjectURL{Bucket: v.client.Deployment.DataBucket, Name: fmt.Sprintf("artifacts/%s/", v.jobID(firstJob))}
	mounts := map[string]string{"mounted": artifacts.String()}
	download := v.newStep(downloadJob, "mount.sh")
	download.job.CPUs, download.job.ResumeFrom, download.job.Mounts = transferCPUs, upload.job.ID, mounts
	download.after = uploadJob

	container := v.newStep(containerJob, "mount.sh")
	container.job.Image, container.job.Mounts = v.options.Image, mounts
	if v.options.Image == "" {
		container.skipped = "the local cloud runs a container only with --image"
	}
	return []step{hang, upload, download, container}
}

// gpuSteps take a Spot VM in any region, as the user's own jobs would.
func (v *Verification) gpuSteps() []step {
	onGPU := func(name, scriptName string) step {
		s := v.newStep(name, scriptName)
		s.job.GPU, s.job.Capacity, s.job.Regions = spec.GPUs{v.options.GPU}, []placement.Capacity{placement.Spot}, nil
		s.steer, s.after = (*follower).sampleAndCancel, gpuJob
		return s
	}
	gpu := onGPU(gpuJob, "gpu.sh")
	gpu.job.Env["CUDA_PROGRAM"], gpu.job.Env["IDLE_SECONDS"] = script("cuda.py"), wholeSeconds(gpuIdleTime)
	gpu.after = firstJob

	container := onGPU(gpuContainerJob, "devices.sh")
	container.job.Image = v.options.Image
	if v.local {
		container.skipped = sharedMachine
	}

	mig := onGPU(migJob, "devices.sh")
	mig.job.Image, mig.job.GPU[0].Profile = v.options.Image, placement.Profiles[0].Name
	if v.options.GPU.Model != placement.SlicedGPU {
		mig.skipped = "it needs --gpu " + placement.SlicedGPU
	}

	if v.options.GPU.Model == "" {
		gpu.skipped, container.skipped = "it needs --gpu", "it needs --gpu"
	}
	return []step{gpu, container, mig}
}

func wholeSeconds(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }
