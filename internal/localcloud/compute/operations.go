package compute

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"strings"
	"time"

	pb "cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"mayfly.dev/mayfly/internal/localcloud/rest"
)

// operationLife is the least for which Google keeps a finished operation.
const operationLife = time.Hour

// target is a resource that an operation works on.
type target interface {
	GetSelfLink() string
	GetId() uint64
}

func (s *Service) newOperation(prefix, kind, user string, on target) *pb.Operation {
	now := time.Now()
	name := fmt.Sprintf("%s-%d-%x-%08x-%08x", prefix, now.UnixMilli(), now.UnixMicro(), rand.Uint32(), rand.Uint32())
	// A link is scope/collection/name.
	scope := on.GetSelfLink()[:strings.LastIndex(on.GetSelfLink(), "/"+path.Base(path.Dir(on.GetSelfLink()))+"/")]
	op := &pb.Operation{
		Kind: new("compute#operation"), Id: newID(), Name: &name, OperationType: &kind, User: &user,
		TargetLink: new(on.GetSelfLink()), TargetId: new(on.GetId()), SelfLink: new(scope + "/operations/" + name),
		Status: pb.Operation_RUNNING.Enum(), Progress: new(int32(0)), InsertTime: timestamp(now), StartTime: timestamp(now),
	}
	if !strings.HasSuffix(scope, "/global") {
		op.Zone = &scope
	}
	return op
}

// begin starts the operation of an API call.
func (s *Service) begin(r *http.Request, kind string, on target) *pb.Operation {
	op := s.newOperation("operation", kind, rest.Caller(r), on)
	if id := r.URL.Query().Get("requestId"); id != "" {
		op.ClientOperationId = &id
	}
	s.remember(op)
	s.note(s.operationTable.Put(op.GetName(), op))
	return op
}

// instantly is for a change that is already made. Its reply still says RUNNING, as Google's would.
func (s *Service) instantly(r *http.Request, kind string, on target) *pb.Operation {
	op := s.begin(r, kind, on)
	accepted := proto.CloneOf(op)
	s.finish(op, nil)
	return accepted
}

func (s *Service) systemEvent(v *vm, event string) {
	op := s.newOperation("systemevent", event, "system", v)
	if message := eventMessages[event]; message != "" {
		op.StatusMessage = &message
	}
	s.remember(op)
	s.finish(op, nil)
	s.Audit(s.systemEntry(op, v))
}

func (s *Service) remember(op *pb.Operation) {
	s.operations[op.GetName()] = op
	if id := op.GetClientOperationId(); id != "" {
		s.requests[id] = op
	}
}

func (s *Service) finish(op *pb.Operation, f *failure) {
	op.Status, op.Progress, op.EndTime = pb.Operation_DONE.Enum(), new(int32(100)), timestamp(time.Now())
	if f != nil {
		op.Error = &pb.Error{Errors: []*pb.Errors{f.Errors}}
		op.HttpErrorStatusCode, op.HttpErrorMessage = new(int32(f.status)), new(strings.ToUpper(http.StatusText(f.status)))
	}
	s.note(s.operationTable.Put(op.GetName(), op))
	s.forgetLater(op)
}

func (s *Service) forgetLater(op *pb.Operation) {
	due := parseTime(op.GetEndTime()).Add(operationLife)
	s.later(func() { s.pause(time.Until(due), nil) }, func() {
		delete(s.operations, op.GetName())
		delete(s.requests, op.GetClientOperationId())
		s.note(s.operationTable.Delete(op.GetName()))
	})
}

func (s *Service) operationsOn(v *vm) []*pb.Operation {
	var ops []*pb.Operation
	for _, op := range s.operations {
		if op.GetTargetId() == v.GetId() {
			ops = append(ops, op)
		}
	}
	return ops
}

func (s *Service) getOperation(r *http.Request) (any, error) {
	resource := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/compute/v1/"), "/wait")
	if op := s.operations[r.PathValue("name")]; op.GetSelfLink() == linkBase+resource {
		return op, nil
	}
	return nil, notFound(resource)
}

// failure is why an operation failed. It travels inside a reply whose own status is 200.
type failure struct {
	*pb.Errors
	status int
}

func newFailure(status int, code, message string, details ...*pb.ErrorDetails) *failure {
	return &failure{status: status, Errors: &pb.Errors{Code: &code, Message: &message, ErrorDetails: details}}
}

func stockoutFailure(project string, v *vm) *failure {
	zone, machine := v.zone(), path.Base(v.GetMachineType())
	return newFailure(http.StatusServiceUnavailable, "ZONE_RESOURCE_POOL_EXHAUSTED",
		fmt.Sprintf("The zone 'projects/%s/zones/%s' does not have enough resources available to fulfill the request.  Try a different zone, or try again later.", project, zone),
		&pb.ErrorDetails{Help: &pb.Help{Links: []*pb.HelpLink{{
			Description: new("Troubleshooting documentation"), Url: new("https://cloud.google.com/compute/docs/resource-error"),
		}}}},
		&pb.ErrorDetails{LocalizedMessage: &pb.LocalizedMessage{
			Locale: new("en-US"), Message: new(fmt.Sprintf("A %s VM instance is currently unavailable in the %s zone.", machine, zone)),
		}},
		&pb.ErrorDetails{ErrorInfo: &pb.ErrorInfo{
			Reason: new("resource_availability"), Domain: new("compute.googleapis.com"),
			Metadatas: map[string]string{"vmType": machine, "attachment": "", "zone": zone, "zonesAvailable": ""},
		}})
}

func internalFailure() *failure {
	return newFailure(http.StatusServiceUnavailable, "INTERNAL_ERROR", "Internal error. Please try again or contact Google Support.")
}

func noMachineFailure(v *vm) *failure {
	return newFailure(http.StatusBadRequest, "INVALID_FIELD_VALUE",
		fmt.Sprintf("Machine type with name '%s' does not exist in zone '%s'.", path.Base(v.GetMachineType()), v.zone()))
}
