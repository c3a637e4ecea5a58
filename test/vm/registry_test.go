//go:build vm && linux

package vm

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// The guest's /etc/hosts leads these to the test.
const (
	artifactRegistry = "us-central1-docker.pkg.dev"
	mirror           = "mirror.gcr.io"
	dockerHub        = "registry-1.docker.io"
)

// Each of these is busybox, under a layer that holds its own name in /name.
const (
	// prepulledImage and privateImage are in Artifact Registry, where only the first is public.
	prepulledImage = artifactRegistry + "/acme/public/prepulled:1"
	privateImage   = artifactRegistry + "/acme/private/train:1"
	// mirroredImage is Docker Hub's, and the mirror has it too.
	mirroredImage = "acme/popular:1"
)

const manifestType = "application/vnd.docker.distribution.manifest.v2+json"

// registry plays Artifact Registry, Google's mirror of Docker Hub, and a Docker Hub whose limit on pulls is used up.
type registry struct {
	*httptest.Server
	// blobs holds layers, configurations and manifests by digest. manifests holds digests by host and repository.
	blobs     map[string][]byte
	manifests map[string]string
	// isSignedIn says whether a token opens privateImage.
	isSignedIn func(token string) bool

	mu     sync.Mutex
	pulled []string
}

func startRegistry(t *testing.T, isSignedIn func(token string) bool) *registry {
	r := &registry{blobs: map[string][]byte{}, manifests: map[string]string{}, isSignedIn: isSignedIn}
	base := busyboxLayer(t)
	for _, name := range []string{prepulledImage, privateImage, mirror + "/" + mirroredImage} {
		r.addImage(strings.TrimSuffix(name, ":1"), base, layer(t, file{tar.Header{Name: "name"}, []byte(name)}))
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /v2/{$}", func(w http.ResponseWriter, request *http.Request) {
		if request.Host == artifactRegistry {
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+artifactRegistry+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	mux.HandleFunc("GET /token", func(w http.ResponseWriter, request *http.Request) {
		user, token, _ := request.BasicAuth()
		if user != "oauth2accesstoken" {
			token = "anonymous"
		}
		fmt.Fprintf(w, `{"token": %q}`, token)
	})
	mux.HandleFunc("GET /v2/{path...}", r.serve)
	certificate, err := tls.LoadX509KeyPair(image.path("registry.pem"), image.path("registry.key"))
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:443")
	require.NoError(t, err)
	r.Server = &httptest.Server{
		Listener: listener, TLS: &tls.Config{Certificates: []tls.Certificate{certificate}},
		Config: &http.Server{Handler: mux, ErrorLog: log.New(io.Discard, "", 0)},
	}
	r.StartTLS()
	return r
}

func (r *registry) serve(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	repository, reference, isManifest := strings.Cut(request.Host+"/"+request.PathValue("path"), "/manifests/")
	_, digest, _ := strings.Cut(request.URL.Path, "/blobs/")
	if isManifest {
		digest = r.manifests[repository]
		w.Header().Set("Content-Type", manifestType)
	}
	token := strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
	switch {
	case request.Host == dockerHub:
		refuse(w, http.StatusTooManyRequests, "TOOMANYREQUESTS", "You have reached your unauthenticated pull rate limit.")
	case strings.Contains(repository, "/private/") && !r.isSignedIn(token):
		refuse(w, http.StatusForbidden, "DENIED", "Permission denied.")
	case r.blobs[digest] == nil || (isManifest && reference != "1" && reference != digest):
		refuse(w, http.StatusNotFound, "MANIFEST_UNKNOWN", "manifest unknown")
	default:
		if isManifest {
			r.pulled = append(r.pulled, repository)
		}
		w.Header().Set("Docker-Content-Digest", digest)
		w.Header().Set("Content-Length", fmt.Sprint(len(r.blobs[digest])))
		_, _ = w.Write(r.blobs[digest]) // A guest may lose its power.
	}
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"errors": [{"code": %q, "message": %q}]}`, code, message)
}

// pulls lists the repository of each manifest that has been served.
func (r *registry) pulls() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pulled
}

// add stores a blob, and returns its digest.
func (r *registry) add(content []byte) string {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(content))
	r.blobs[digest] = content
	return digest
}

// describe stores a blob, and returns how a manifest names it.
func (r *registry) describe(kind string, content []byte) string {
	return fmt.Sprintf(`{"mediaType": "application/vnd.docker.%s", "size": %d, "digest": %q}`, kind, len(content), r.add(content))
}

func (r *registry) addImage(repository string, lower, upper []byte) {
	config := fmt.Appendf(nil, `{"architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/bin"]},
		"rootfs": {"type": "layers", "diff_ids": [%q, %q]}}`, r.add(lower), r.add(upper))
	const layerKind = "image.rootfs.diff.tar"
	r.manifests[repository] = r.add(fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s, %s]}`,
		manifestType, r.describe("container.image.v1+json", config), r.describe(layerKind, lower), r.describe(layerKind, upper)))
}

type file struct {
	tar.Header
	content []byte
}

func layer(t *testing.T, files ...file) []byte {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, f := range files {
		f.Mode, f.Size = 0o755, int64(len(f.content))
		require.NoError(t, writer.WriteHeader(&f.Header))
		_, err := writer.Write(f.content)
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	return archive.Bytes()
}

func busyboxLayer(t *testing.T) []byte {
	path, err := exec.LookPath("busybox")
	require.NoError(t, err)
	program, err := os.ReadFile(path)
	require.NoError(t, err)
	files := []file{{tar.Header{Name: "bin/busybox"}, program}}
	for _, applet := range strings.Fields("sh cat dd df ls mkdir sleep tail touch wget") {
		files = append(files, file{Header: tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}})
	}
	return layer(t, files...)
}
