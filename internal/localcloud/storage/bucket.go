package storage

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"
	"time"

	api "google.golang.org/api/storage/v1"

	"mayfly.dev/mayfly/internal/localcloud/rest"
)

var bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{1,61}[a-z0-9]$`)

// strangersNumber stands for every project but the local cloud's. Their buckets are open to all, as a trap would be.
const strangersNumber = 999999999999

// CreateBucket adds a bucket.
func (s *Service) CreateBucket(bucket *api.Bucket) error {
	if !bucketName.MatchString(bucket.Name) {
		return rest.Invalid("Invalid bucket name: '%s'", bucket.Name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if existing, err := s.bucket(bucket.Name); err == nil {
		if existing.ProjectNumber != cmp.Or(bucket.ProjectNumber, s.ProjectNumber) {
			return rest.Reasoned(http.StatusConflict, "conflict", "The requested bucket name is not available.")
		}
		return rest.Reasoned(http.StatusConflict, "conflict", "Your previous request to create the named bucket succeeded and you already own it.")
	}
	bucket.Kind, bucket.Id, bucket.Metageneration = "storage#bucket", bucket.Name, 1
	bucket.SelfLink = "https://www.googleapis.com/storage/v1/b/" + bucket.Name
	bucket.Location, bucket.StorageClass = strings.ToUpper(cmp.Or(bucket.Location, "US")), cmp.Or(bucket.StorageClass, "STANDARD")
	bucket.TimeCreated = timestamp(time.Now())
	bucket.Updated = bucket.TimeCreated
	return s.buckets.Put(bucket.Name, bucket)
}

func (s *Service) insertBucket(r *http.Request) (any, error) {
	var bucket api.Bucket
	if err := rest.Decode(r, &bucket); err != nil {
		return nil, err
	}
	// All projects take their buckets' names from one stock.
	bucket.ProjectNumber = s.ProjectNumber
	if project := r.URL.Query().Get("project"); project != "" && project != s.Project {
		bucket.ProjectNumber = strangersNumber
	}
	return &bucket, s.CreateBucket(&bucket)
}

func (s *Service) listBuckets(*http.Request) (any, error) {
	buckets, err := s.buckets.All("")
	return &api.Buckets{Kind: "storage#buckets", Items: buckets}, err
}

func (s *Service) bucket(name string) (*api.Bucket, error) {
	bucket, err := s.buckets.Get(name)
	if err != nil {
		return nil, err
	}
	if bucket == nil {
		return nil, rest.Reasoned(http.StatusNotFound, "notFound", "The specified bucket does not exist.")
	}
	bucket.ProjectNumber = cmp.Or(bucket.ProjectNumber, s.ProjectNumber)
	return bucket, nil
}

func (s *Service) storageLayout(r *http.Request) (any, error) {
	bucket, err := s.bucket(r.PathValue("bucket"))
	if err != nil {
		return nil, err
	}
	return &api.BucketStorageLayout{Kind: "storage#storageLayout", Bucket: bucket.Name, Location: bucket.Location}, nil
}

func (s *Service) patchBucket(r *http.Request) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	bucket, err := s.bucket(r.PathValue("bucket"))
	if err == nil {
		err = rest.Decode(r, bucket)
	}
	if err != nil {
		return nil, err
	}
	bucket.Metageneration++
	return bucket, s.buckets.Put(r.PathValue("bucket"), bucket)
}

func (s *Service) deleteBucket(r *http.Request) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	bucket, err := s.bucket(r.PathValue("bucket"))
	if err != nil {
		return nil, err
	}
	empty := true
	if err := s.objects.Scan(bucket.Name+"/", "", func(string, *Object) bool { empty = false; return false }); err != nil || !empty {
		return nil, cmp.Or[error](err, rest.Reasoned(http.StatusConflict, "conflict", "The bucket you tried to delete is not empty."))
	}
	configs, err := s.notifications.All(bucket.Name + "/")
	for _, config := range configs {
		err = cmp.Or(err, s.notifications.Delete(bucket.Name+"/"+config.Id))
	}
	return nil, cmp.Or(err, s.buckets.Delete(bucket.Name))
}
