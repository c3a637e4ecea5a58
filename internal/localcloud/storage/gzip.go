package storage

import (
	"compress/gzip"
	"io"
	"net/http"
	"strings"
)

// isUnpackedFor reports whether Storage unpacks an object for a request, which Google calls decompressive transcoding.
func isUnpackedFor(r *http.Request, object *Object) bool {
	return object.ContentEncoding == "gzip" &&
		!strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") &&
		!strings.Contains(object.CacheControl, "no-transform")
}

// serveUnpacked sends the whole object whatever range was asked for, as Google does.
func serveUnpacked(w http.ResponseWriter, content io.Reader) {
	unpacked, err := gzip.NewReader(content)
	if err == nil {
		w.Header().Set("Warning", "214 UploadServer gunzipped")
		_, err = io.Copy(w, unpacked)
	}
	if err != nil {
		panic(http.ErrAbortHandler) // No length was promised, so only a broken connection can tell the client.
	}
}
