package compute

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	pb "cloud.google.com/go/compute/apiv1/computepb"

	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/localcloud/fault"
	"mayfly.dev/mayfly/internal/localcloud/rest"
)

const (
	maxLabels        = 64
	maxMetadataValue = 256 << 10
	maxMetadata      = 512_000
	leastRunLimit    = 30 * time.Second
	mostRunLimit     = 120 * 24 * time.Hour
	fullNotice       = 120
)

var (
	namePattern        = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	labelKeyPattern    = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}$`)
	labelValuePattern  = regexp.MustCompile(`^[a-z0-9_-]{0,63}$`)
	metadataKeyPattern = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,128}$`)
)

func invalidField(field string, value any, why string) error {
	return rest.Invalid("Invalid value for field 'resource.%s': '%v'. %s", field, value, why)
}

func checkName(name string) error {
	if !namePattern.MatchString(name) {
		return invalidField("name", name, "Must be a match of regex '(?:[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)'")
	}
	return nil
}

// validate makes the checks that Compute makes before it accepts an insert.
func (s *Service) validate(instance *pb.Instance, zone string) (placement.Machine, error) {
	machineType := instance.GetMachineType()
	if err := checkZonal("machineType", machineType, zone, "machineTypes"); err != nil {
		return placement.Machine{}, err
	}
	machine, _ := placement.Builtin().Machine(path.Base(machineType))
	listing := machine.Regions[placement.RegionOf(zone)]
	if !slices.Contains(listing.Zones, zone) {
		return machine, invalidField("machineType", machineType,
			"Machine type with name '"+path.Base(machineType)+"' does not exist in zone '"+zone+"'.")
	}
	return machine, cmp.Or(
		checkName(instance.GetName()),
		checkLabels("labels", instance.GetLabels()),
		checkMetadata(instance.GetMetadata()),
		checkDisks(instance.GetDisks(), machine, zone),
		checkNetwork(instance.GetNetworkInterfaces(), machine, zone),
		checkHostMaintenance(instance, machine),
		checkSold(instance, machine),
		s.checkScheduling(instance.GetScheduling()),
		checkFlex(instance, machine),
		s.checkReservation(instance, machine, zone),
	)
}

func checkZonal(field, value, zone, collection string) error {
	if !strings.HasSuffix(path.Dir(value), "zones/"+zone+"/"+collection) {
		return invalidField(field, value, "The URL is malformed.")
	}
	return nil
}

func checkLabels(field string, labels map[string]string) error {
	for key, value := range labels {
		if !labelKeyPattern.MatchString(key) || !labelValuePattern.MatchString(value) || len(labels) > maxLabels {
			return invalidField(field, key+"="+value, "Labels can only contain lowercase letters, numeric characters, underscores and dashes.")
		}
	}
	return nil
}

func checkMetadata(metadata *pb.Metadata) error {
	total, seen := 0, map[string]bool{}
	for _, item := range metadata.GetItems() {
		total += len(item.GetKey()) + len(item.GetValue())
		if !metadataKeyPattern.MatchString(item.GetKey()) || seen[item.GetKey()] || len(item.GetValue()) > maxMetadataValue || total > maxMetadata {
			return invalidField("metadata.items", item.GetKey(), "The key is invalid or repeated, or the metadata is too large.")
		}
		seen[item.GetKey()] = true
	}
	return nil
}

// These do not come from the catalog, so that a mistake there fails a test.
var (
	hyperdiskOnly = regexp.MustCompile(`^(a3-ultragpu|a4|g4)-`)
	needsGVNIC    = regexp.MustCompile(`^(a3|a4|g4)-`)
	notOnDemand   = regexp.MustCompile(`^(a3-highgpu-[124]g|a3-ultragpu-|a4-)`)
)

func checkDisks(disks []*pb.AttachedDisk, machine placement.Machine, zone string) error {
	if len(disks) == 0 || !disks[0].GetBoot() {
		return invalidField("disks", "", "No boot disk is specified.")
	}
	for _, disk := range disks {
		params := disk.GetInitializeParams()
		// No source says which of the two sizes counts, so a request must not depend on that.
		if disk.DiskSizeGb != nil && params.GetDiskSizeGb() != 0 && disk.GetDiskSizeGb() != params.GetDiskSizeGb() {
			return invalidField("disks.diskSizeGb", disk.GetDiskSizeGb(), "It differs from initializeParams.diskSizeGb.")
		}
		diskType := params.GetDiskType()
		if diskType != "" {
			if err := checkZonal("disks.initializeParams.diskType", diskType, zone, "diskTypes"); err != nil {
				return err
			}
		}
		if path.Base(diskType) == "pd-standard" && !strings.HasPrefix(machine.Type, "e2-") && !strings.HasPrefix(machine.Type, "n1-") && !strings.HasPrefix(machine.Type, "a2-") {
			return rest.Invalid("[pd-standard, %s] features are not compatible for creating instance.", machine.Type)
		}
		if strings.HasPrefix(path.Base(diskType), "pd-") && hyperdiskOnly.MatchString(machine.Type) {
			return rest.Invalid("%s disk type cannot be used by %s machine type.", path.Base(diskType), machine.Type)
		}
		if err := checkLabels("disks.initializeParams.labels", params.GetLabels()); err != nil {
			return err
		}
	}
	return nil
}

func checkNetwork(interfaces []*pb.NetworkInterface, machine placement.Machine, zone string) error {
	if len(interfaces) == 0 {
		return invalidField("networkInterfaces", "", "At least one network interface is required.")
	}
	for _, nic := range interfaces {
		if subnet := nic.GetSubnetwork(); subnet != "" && !strings.Contains(subnet, "regions/"+placement.RegionOf(zone)+"/") {
			return invalidField("networkInterfaces.subnetwork", subnet, "The subnetwork must be in the instance's region.")
		}
		if needsGVNIC.MatchString(machine.Type) && nic.GetNicType() != "GVNIC" {
			return invalidField("networkInterfaces.nicType", nic.GetNicType(), "This machine type needs GVNIC.")
		}
	}
	return nil
}

func checkHostMaintenance(instance *pb.Instance, machine placement.Machine) error {
	terminates := instance.GetScheduling().GetOnHostMaintenance() == "TERMINATE"
	hasGPUs := len(instance.GetGuestAccelerators()) > 0 || (machine.GPUs > 0 && !machine.AttachGPUs)
	switch {
	case hasGPUs && !terminates:
		return rest.Invalid("Instances with guest accelerators do not support live migration.")
	case strings.HasPrefix(machine.Type, "e2-") && terminates && !isSpot(instance.GetScheduling()):
		return rest.Invalid("e2 instances do not support onHostMaintenance=TERMINATE unless they are preemptible.")
	default:
		return nil
	}
}

func isSpot(scheduling *pb.Scheduling) bool { return scheduling.GetProvisioningModel() == "SPOT" }

func checkSold(instance *pb.Instance, machine placement.Machine) error {
	scheduling := instance.GetScheduling()
	// The smaller A3 High types cannot be reserved either.
	reserved := instance.GetReservationAffinity().GetConsumeReservationType() == "SPECIFIC_RESERVATION" && machine.GPUs == 8
	if notOnDemand.MatchString(machine.Type) && !isSpot(scheduling) && !isFlex(scheduling) && !reserved {
		return invalidField("scheduling.provisioningModel", "STANDARD", "This machine type is offered as SPOT or FLEX_START only.")
	}
	return nil
}

func (s *Service) checkScheduling(scheduling *pb.Scheduling) error {
	spot, limit, notice := isSpot(scheduling), scheduling.GetMaxRunDuration(), scheduling.GetPreemptionNoticeDuration().GetSeconds()
	switch {
	case spot && scheduling.GetAutomaticRestart():
		return invalidField("scheduling.automaticRestart", true, "Spot VMs cannot restart automatically.")
	case limit != nil && (durationOf(limit) < leastRunLimit || durationOf(limit) > mostRunLimit):
		return invalidField("scheduling.maxRunDuration", limit.GetSeconds(), "Must be from 30 seconds to 120 days.")
	case limit != nil && !spot && scheduling.GetInstanceTerminationAction() == "":
		return invalidField("scheduling.instanceTerminationAction", "", "A time limit needs a termination action.")
	case notice != 0 && (notice != fullNotice || !spot || s.Faults.Has(fault.NoNotice)):
		return invalidField("scheduling.preemptionNoticeDuration", notice, "The notice duration is not supported for this instance.")
	default:
		return nil
	}
}

func durationOf(d *pb.Duration) time.Duration { return time.Duration(d.GetSeconds()) * time.Second }
