// The three kinds of bucket, each with explicit credentials, since a client without them asks a metadata address.

package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

type bucket struct {
	url     string
	address string
	// What quorate needs to reach the bucket by way of an address.
	variables func(address string) []string
}

func startS3(w *workshop) (bucket, error) {
	identities := `{"identities": [{"name": "quorate", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": "access", "secretKey": "secret"}]}]}`
	if err := os.WriteFile(filepath.Join(w.folder, "s3.json"), []byte(identities), 0o600); err != nil {
		return bucket{}, err
	}
	ports := freePorts(8)
	arguments := strings.Fields(`server -dir=. -s3 -s3.config=s3.json -ip=127.0.0.1 -ip.bind=127.0.0.1
		-master.telemetry=false -s3.port.iceberg=0 -master.raftHashicorp -master.electionTimeout=1s
		-volume.max=32 -volume.minFreeSpace=0`)
	for at, service := range []string{"s3", "filer", "master", "volume"} {
		arguments = append(arguments, "-"+service+".port="+ports[at], "-"+service+".port.grpc="+ports[4+at])
	}
	weed, err := w.start("seaweedfs", nil, filepath.Join(*peers, "seaweedfs/bin/weed"), arguments...)
	if err != nil {
		return bucket{}, err
	}
	variables := func(address string) []string {
		return []string{"AWS_ENDPOINT_URL=http://" + address, "AWS_ACCESS_KEY_ID=access", "AWS_SECRET_ACCESS_KEY=secret"}
	}
	return bucket{"s3://backups/test", "127.0.0.1:" + ports[0], variables}, weed.await(func() error {
		_, err := call("PUT", "http://127.0.0.1:"+ports[1]+"/buckets/backups/note", strings.NewReader("x"))
		if err == nil {
			_, err = call("GET", "http://127.0.0.1:"+ports[0]+"/healthz", nil)
		}
		return err
	})
}

func startGoogle(w *workshop) (bucket, error) {
	port := freePorts(1)[0]
	fake, err := w.start("fake-gcs-server", nil, filepath.Join(*peers, "fake-gcs-server/fake-gcs-server"),
		"-scheme=http", "-host=127.0.0.1", "-port="+port, "-public-host=127.0.0.1", "-log-level=warn",
		"-backend=filesystem", "-filesystem-root="+filepath.Join(w.folder, "objects"))
	if err != nil {
		return bucket{}, err
	}
	front := listen()
	go http.Serve(front, newAdapter("127.0.0.1:"+port, w.folder))
	variables := func(address string) []string {
		return []string{`GOOGLE_SERVICE_ACCOUNT_KEY={"gcs_base_url": "http://` + address +
			`", "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""}`}
	}
	return bucket{"gs://backups/test", front.Addr().String(), variables}, fake.await(func() error {
		_, err := call("POST", "http://127.0.0.1:"+port+"/storage/v1/b", strings.NewReader(`{"name": "backups"}`))
		return err
	})
}

func startAzure(w *workshop) (bucket, error) {
	port, secret := freePorts(1)[0], []byte("secret")
	key := base64.StdEncoding.EncodeToString(secret)
	azurite, err := w.start("azurite", []string{"AZURITE_ACCOUNTS=quorate:" + key},
		filepath.Join(*peers, "azurite/node_modules/.bin/azurite-blob"), "--disableTelemetry", "--silent",
		"--blobHost=127.0.0.1", "--blobPort="+port, "--location=.", "--skipApiVersionCheck")
	if err != nil {
		return bucket{}, err
	}
	variables := func(address string) []string {
		return []string{"AZURE_STORAGE_ENDPOINT=http://" + address + "/quorate",
			"AZURE_STORAGE_ACCOUNT_NAME=quorate", "AZURE_STORAGE_ACCOUNT_KEY=" + key}
	}
	return bucket{"az://backups/test", "127.0.0.1:" + port, variables}, azurite.await(func() error {
		date, version := "x-ms-date:"+time.Now().UTC().Format(http.TimeFormat), "x-ms-version:2023-11-03"
		signature := hmac.New(sha256.New, secret)
		// Eleven standard headers are signed, and this request has none of them.
		fmt.Fprintf(signature, "PUT\n%s%s\n%s\n/quorate/quorate/backups\nrestype:container",
			strings.Repeat("\n", 11), date, version)
		_, err := call("PUT", "http://127.0.0.1:"+port+"/quorate/backups?restype=container", nil, date, version,
			"Authorization:SharedKey quorate:"+base64.StdEncoding.EncodeToString(signature.Sum(nil)))
		return err
	})
}
