// Package metadata is the metadata server. On Google Cloud the network tells it which VM is asking.
// Here each VM is given an address with a secret in its path, which Google's clients accept as a host.
package metadata

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// Instance is what a VM may learn of itself.
type Instance struct {
	ID        uint64
	Name      string
	Zone      string
	Address   string
	Image     string
	Account   string
	Preempted bool
	// MaintenanceDue means that the VM is about to be stopped for host maintenance.
	MaintenanceDue bool
	Attributes     map[string]string
	// Changed is closed when any of this is out of date.
	Changed <-chan struct{}
}

// Server answers for the project, and for each VM.
type Server struct {
	Project       string
	ProjectNumber string
	// Find returns the VM that holds a secret.
	Find func(secret string) (Instance, bool)
	// Token returns an access token of a service account.
	Token func(account string) string
}

// Host is a VM's GCE_METADATA_HOST.
func Host(address, secret string) string { return address + "/vm/" + secret }

// Register adds the server's routes. They need no bearer token, as this is where tokens come from.
func (s Server) Register(mux *http.ServeMux) {
	mux.Handle("GET /vm/{secret}/computeMetadata/v1/{path...}", s)
	mux.Handle("GET /computeMetadata/v1/{path...}", s)
}

func (s Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Metadata-Flavor", "Google")
	if r.Header.Get("Metadata-Flavor") != "Google" || r.Header.Get("X-Forwarded-For") != "" {
		http.Error(w, "Missing required header \"Metadata-Flavor\": \"Google\"", http.StatusForbidden)
		return
	}
	query := r.URL.Query()
	var timeout <-chan time.Time
	if seconds, err := strconv.Atoi(query.Get("timeout_sec")); err == nil {
		timeout = time.After(time.Duration(seconds) * time.Second)
	}
	waiting, lastETag := query.Get("wait_for_change") == "true", query.Get("last_etag")
	for {
		vm, _ := s.Find(r.PathValue("secret"))
		value, ok := s.values(vm)[r.PathValue("path")]
		if !ok {
			http.NotFound(w, r)
			return
		}
		sum := sha256.Sum256([]byte(value))
		etag := hex.EncodeToString(sum[:8])
		if lastETag == "" {
			lastETag = etag // Without one, a change before the request is missed.
		}
		if !waiting || etag != lastETag {
			w.Header().Set("ETag", etag)
			w.Header().Set("Content-Type", contentType(r.PathValue("path")))
			_, _ = io.WriteString(w, value) // A client that has gone needs no answer.
			return
		}
		select {
		case <-vm.Changed:
		case <-timeout:
			waiting = false
		case <-r.Context().Done():
			return
		}
	}
}

const tokenPath = "instance/service-accounts/default/token"

func contentType(path string) string {
	if path == tokenPath {
		return "application/json"
	}
	return "application/text"
}

func (s Server) values(vm Instance) map[string]string {
	values := map[string]string{
		"project/project-id":         s.Project,
		"project/numeric-project-id": s.ProjectNumber,
		"universe/universe-domain":   "googleapis.com",
	}
	if vm.Name == "" {
		return values
	}
	values["instance/id"] = strconv.FormatUint(vm.ID, 10)
	values["instance/image"] = vm.Image
	values["instance/name"] = vm.Name
	values["instance/zone"] = fmt.Sprintf("projects/%s/zones/%s", s.ProjectNumber, vm.Zone)
	values["instance/network-interfaces/0/ip"] = vm.Address
	values["instance/preempted"] = "FALSE"
	if vm.Preempted {
		values["instance/preempted"] = "TRUE"
	}
	values["instance/maintenance-event"] = "NONE"
	if vm.MaintenanceDue {
		values["instance/maintenance-event"] = "TERMINATE_ON_HOST_MAINTENANCE"
	}
	for key, value := range vm.Attributes {
		values["instance/attributes/"+key] = value
	}
	if vm.Account != "" {
		values["instance/service-accounts/default/email"] = vm.Account
		values[tokenPath] = fmt.Sprintf(`{"access_token":%q,"expires_in":3599,"token_type":"Bearer"}`, s.Token(vm.Account))
	}
	return values
}
