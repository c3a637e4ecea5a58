package compute

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	pb "cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"mayfly.dev/mayfly/internal/localcloud/rest"
)

// networkTime is how long it takes to make or delete a part of a network. Until then it is not ready for anything else.
const networkTime = 50 * time.Millisecond

// networkPart is a network, a subnetwork, a firewall rule or a router. None carries traffic: they exist to be made and
// deleted in the order that Compute demands.
type networkPart struct {
	Link    string
	ID      uint64
	Created string
	// Network is the link of the one that the part is in.
	Network string
}

func (p *networkPart) GetSelfLink() string { return p.Link }

// GetId is spelt as in Compute's resources.
func (p *networkPart) GetId() uint64 { return p.ID } //nolint:revive // See above.

type partResource interface {
	proto.Message
	GetName() string
}

func (s *Service) registerNetworks(mux *http.ServeMux) {
	const project = "/compute/v1/projects/{project}"
	for collection, blank := range map[string]partResource{
		"/global/networks": &pb.Network{}, "/global/firewalls": &pb.Firewall{},
		"/regions/{region}/subnetworks": &pb.Subnetwork{}, "/regions/{region}/routers": &pb.Router{},
	} {
		mux.Handle("POST "+project+collection, s.locked(func(r *http.Request) (any, error) { return s.insertPart(r, proto.CloneOf(blank)) }))
		mux.Handle("GET "+project+collection+"/{name}", s.locked(s.getPart))
		mux.Handle("DELETE "+project+collection+"/{name}", s.locked(s.deletePart))
	}
	mux.Handle("GET "+project+"/regions/{region}/operations/{name}", s.locked(s.getOperation))
}

func linkOf(r *http.Request) string { return linkBase + strings.TrimPrefix(r.URL.Path, "/compute/v1/") }

func (s *Service) part(link string) (*networkPart, error) {
	part, err := s.networkParts.Get(link)
	if err == nil && part == nil {
		err = notFound(resourceName(link))
	}
	return part, err
}

func (s *Service) readyPart(link string) (*networkPart, error) {
	for _, op := range s.operations {
		if op.GetTargetLink() == link && op.GetStatus() != pb.Operation_DONE {
			return nil, rest.Reasoned(http.StatusBadRequest, "resourceNotReady", "The resource '%s' is not ready", resourceName(link))
		}
	}
	return s.part(link)
}

func (s *Service) insertPart(r *http.Request, resource partResource) (any, error) {
	if err := rest.Decode(r, resource); err != nil {
		return nil, err
	}
	part := &networkPart{Link: linkOf(r) + "/" + resource.GetName(), ID: *newID(), Created: *timestamp(time.Now())}
	if _, err := s.part(part.Link); err == nil {
		return nil, alreadyExists(resourceName(part.Link))
	}
	if inner, isInner := resource.(interface{ GetNetwork() string }); isInner {
		part.Network = linkBase + strings.TrimPrefix(inner.GetNetwork(), linkBase)
		if _, err := s.readyPart(part.Network); err != nil {
			return nil, err
		}
	}
	if err := checkName(resource.GetName()); err != nil {
		return nil, err
	}
	return s.slowly(r, "insert", part, func() error { return nil }), s.networkParts.Put(part.Link, part)
}

// getPart answers with a network's message, whose fields here are those that every part has, and a network's subnetworks.
func (s *Service) getPart(r *http.Request) (any, error) {
	part, err := s.part(linkOf(r))
	if err != nil {
		return nil, err
	}
	users, err := s.usersOf(part)
	return &pb.Network{
		Name: new(path.Base(part.Link)), SelfLink: &part.Link, Id: &part.ID, CreationTimestamp: &part.Created,
		Subnetworks: slices.DeleteFunc(users, func(link string) bool { return !strings.Contains(link, "/subnetworks/") }),
	}, err
}

func (s *Service) deletePart(r *http.Request) (any, error) {
	part, err := s.readyPart(linkOf(r))
	if err != nil {
		return nil, err
	}
	users, err := s.usersOf(part)
	if err != nil {
		return nil, err
	}
	if len(users) > 0 {
		return nil, rest.Reasoned(http.StatusBadRequest, "resourceInUseByAnotherResource",
			"The resource '%s' is already being used by '%s'", resourceName(part.Link), resourceName(users[0]))
	}
	return s.slowly(r, "delete", part, func() error { return s.networkParts.Delete(part.Link) }), nil
}

// usersOf returns the links of a network's parts, or of a subnetwork's VMs.
func (s *Service) usersOf(part *networkPart) (links []string, _ error) {
	all, err := s.networkParts.All("")
	for _, other := range all {
		if other.Network == part.Link {
			links = append(links, other.Link)
		}
	}
	for _, v := range s.vms {
		for _, nic := range v.GetNetworkInterfaces() {
			if strings.HasSuffix(nic.GetSubnetwork(), resourceName(part.Link)) {
				links = append(links, v.GetSelfLink())
			}
		}
	}
	return links, err
}

// slowly starts an operation that ends with a last step.
func (s *Service) slowly(r *http.Request, kind string, part *networkPart, last func() error) *pb.Operation {
	op := s.begin(r, kind, part)
	op.Zone, op.Region = nil, op.Zone
	s.later(func() { s.pause(networkTime, nil) }, func() {
		s.note(last())
		s.finish(op, nil)
	})
	return op
}
