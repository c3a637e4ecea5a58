package compute

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	pb "cloud.google.com/go/compute/apiv1/computepb"

	"mayfly.dev/mayfly/internal/localcloud/fault"
	"mayfly.dev/mayfly/internal/localcloud/rest"
)

// A local image is only a name: every guest runs this machine's programs.

// FirstImage is the one that the local cloud starts with.
const FirstImage = "mayfly-1"

func (s *Service) imageName(name string) string {
	return fmt.Sprintf("projects/%s/global/images/%s", s.Project, name)
}

// CreateImage adds an image, which becomes the newest of its family.
func (s *Service) CreateImage(image *pb.Image) error {
	if err := checkName(image.GetName()); err != nil {
		return err
	}
	if _, err := s.image(image.GetName()); err == nil {
		return alreadyExists(s.imageName(image.GetName()))
	}
	image.Kind, image.Id, image.Status, image.CreationTimestamp = new("compute#image"), newID(), new("READY"), timestamp(time.Now())
	image.SelfLink = new(linkBase + s.imageName(image.GetName()))
	return s.images.Put(image.GetName(), image)
}

func (s *Service) insertImage(r *http.Request) (any, error) {
	image := &pb.Image{}
	if err := rest.Decode(r, image); err != nil {
		return nil, err
	}
	if err := s.CreateImage(image); err != nil {
		return nil, err
	}
	return s.instantly(r, "insert", image), nil
}

func (s *Service) deleteImage(r *http.Request) (any, error) {
	image, err := s.image(r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	return s.instantly(r, "delete", image), s.images.Delete(image.GetName())
}

// image finds an image by its name or, given family/NAME, the newest of that family.
func (s *Service) image(name string) (*pb.Image, error) {
	images, err := s.images.All("")
	var found *pb.Image
	for _, image := range images {
		if image.GetName() == FirstImage && s.Faults.Has(fault.EmptyProject) {
			continue
		}
		if (image.GetName() == name || "family/"+image.GetFamily() == name) && image.GetCreationTimestamp() >= found.GetCreationTimestamp() {
			found = image
		}
	}
	if err == nil && found == nil {
		err = notFound(s.imageName(name))
	}
	return found, err
}

func (s *Service) resolveImage(reference string) (*string, error) {
	_, name, _ := strings.Cut(reference, "global/images/")
	image, err := s.image(name)
	if err != nil {
		return nil, invalidField("disks[0].initializeParams.sourceImage", reference, "The referenced image resource cannot be found.")
	}
	return image.SelfLink, nil
}
