// The uploads of Google's XML API, which object_store uses and fake-gcs-server lacks. Each becomes one upload of its
// JSON API. All other calls are passed on.

package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

type adapter struct {
	target string
	// Holds a folder for each upload, with a file for each part, named by its ETag.
	folder string
	others *httputil.ReverseProxy
	// A completion that is repeated must wait for the first, and then find the upload gone.
	completing sync.Mutex
}

func newAdapter(target, folder string) *adapter {
	others := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: target})
	// Drops are expected.
	others.ErrorLog = log.New(io.Discard, "", 0)
	return &adapter{target: target, folder: folder, others: others}
}

func (a *adapter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	upload := filepath.Join(a.folder, "upload-"+url.PathEscape(query.Get("uploadId")))
	var err error
	switch {
	case r.Method == "POST" && query.Has("uploads"):
		id := rand.Text()
		if err = os.Mkdir(upload+id, 0o700); err == nil {
			fmt.Fprintf(w, "<InitiateMultipartUploadResult><UploadId>%s</UploadId></InitiateMultipartUploadResult>", id)
		}
	case r.Method == "PUT" && query.Has("uploadId"):
		err = keepPart(w, r, upload)
	case r.Method == "POST" && query.Has("uploadId"):
		err = a.complete(w, r, upload)
	case r.Method == "DELETE" && query.Has("uploadId"):
		err = os.RemoveAll(upload)
	case r.Method == "PUT":
		var content []byte
		// Read first, so that a request that is cut makes no object.
		if content, err = io.ReadAll(r.Body); err == nil {
			err = a.store(w, r, bytes.NewReader(content))
		}
	default:
		a.others.ServeHTTP(w, r)
	}
	if errors.Is(err, fs.ErrNotExist) {
		http.Error(w, "<Error><Code>NoSuchUpload</Code></Error>", http.StatusNotFound)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func keepPart(w http.ResponseWriter, r *http.Request, upload string) error {
	content, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	tag := rand.Text()
	w.Header().Set("ETag", tag)
	return os.WriteFile(filepath.Join(upload, tag), content, 0o600)
}

func (a *adapter) complete(w http.ResponseWriter, r *http.Request, upload string) error {
	var wanted struct {
		Tags []string `xml:"Part>ETag"`
	}
	if err := xml.NewDecoder(r.Body).Decode(&wanted); err != nil {
		return err
	}
	a.completing.Lock()
	defer a.completing.Unlock()
	var parts []io.Reader
	for _, tag := range wanted.Tags {
		part, err := os.Open(filepath.Join(upload, filepath.Base(tag)))
		if err != nil {
			return err
		}
		defer part.Close()
		parts = append(parts, part)
	}
	if err := a.store(w, r, io.MultiReader(parts...)); err != nil {
		return err
	}
	fmt.Fprintf(w, "<CompleteMultipartUploadResult><ETag>%s</ETag></CompleteMultipartUploadResult>", w.Header().Get("ETag"))
	return os.RemoveAll(upload)
}

// store makes the object that the request names, and sets the answer's ETag.
func (a *adapter) store(w http.ResponseWriter, r *http.Request, content io.Reader) error {
	bucket, name, _ := strings.Cut(r.URL.Path[1:], "/")
	answer, err := call("POST",
		"http://"+a.target+"/upload/storage/v1/b/"+bucket+"/o?uploadType=media&name="+url.QueryEscape(name), content)
	if err != nil {
		return err
	}
	var object struct{ Etag string }
	err = json.Unmarshal(answer, &object)
	w.Header().Set("ETag", `"`+object.Etag+`"`)
	return err
}
