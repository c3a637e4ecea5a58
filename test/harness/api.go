package harness

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// API calls the local cloud over plain HTTP, knowing only what `local env` prints.
type API struct {
	*Cloud
	Vars map[string]string
}

// API starts the cloud if need be.
func (c *Cloud) API() API {
	return API{c, Decode[map[string]string](c.T, c.Do("local", "env", "--json"))}
}

// Call makes a request. Variables such as $MAYFLY_PROJECT in the path are filled in.
func (a API) Call(method, path, body string) (int, string) {
	a.T.Helper()
	for name, value := range a.Vars {
		path = strings.ReplaceAll(path, "$"+name, value)
	}
	request, err := http.NewRequest(method, a.Vars["MAYFLY_LOCAL_ENDPOINT"]+path, strings.NewReader(body))
	require.NoError(a.T, err)
	request.Header.Set("Authorization", "Bearer "+a.Vars["MAYFLY_LOCAL_TOKEN"])
	response, err := http.DefaultClient.Do(request)
	require.NoError(a.T, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	require.NoError(a.T, err)
	return response.StatusCode, string(reply)
}

// OK makes a request that must succeed. A write that comes too soon after another to the same name is sent again.
func (a API) OK(method, path, body string) string {
	a.T.Helper()
	var status int
	var reply string
	a.Until("the name takes another write", func() bool {
		status, reply = a.Call(method, path, body)
		return status != http.StatusTooManyRequests
	})
	require.Less(a.T, status, http.StatusMultipleChoices, "%s %s: %s", method, path, reply)
	return reply
}

// Publish sends documents to the submit topic in one request, and returns their message IDs.
func (a API) Publish(action string, documents ...string) []string {
	a.T.Helper()
	attributes := "{}"
	if action != "" {
		attributes = fmt.Sprintf(`{"action":%q}`, action)
	}
	var messages []string
	for _, document := range documents {
		messages = append(messages, fmt.Sprintf(`{"data":%q,"attributes":%s}`, base64.StdEncoding.EncodeToString([]byte(document)), attributes))
	}
	reply := a.OK(http.MethodPost, "/v1/projects/$MAYFLY_PROJECT/topics/$MAYFLY_SUBMIT_TOPIC:publish", `{"messages":[`+strings.Join(messages, ",")+`]}`)
	return Decode[map[string][]string](a.T, reply)["messageIds"]
}

// Message is a Pub/Sub message, in the form in which it can be published again.
type Message struct {
	Data       []byte            `json:"data,omitempty"`
	Attributes map[string]string `json:"attributes"`
}

// Drain pulls and acknowledges all that a subscription holds.
func (a API) Drain(subscription string) (messages []Message) {
	a.T.Helper()
	type pulled struct {
		AckID   string
		Message Message
	}
	for path := "/v1/projects/$MAYFLY_PROJECT/subscriptions/" + subscription; ; {
		batch := Decode[struct{ ReceivedMessages []pulled }](a.T, a.OK(http.MethodPost, path+":pull", `{"maxMessages":100}`)).ReceivedMessages
		if len(batch) == 0 {
			return messages
		}
		for _, p := range batch {
			messages = append(messages, p.Message)
			a.OK(http.MethodPost, path+":acknowledge", fmt.Sprintf(`{"ackIds":[%q]}`, p.AckID))
		}
	}
}

// AwaitControl returns an object of the control bucket once it exists.
func (a API) AwaitControl(name string) (content string) {
	a.T.Helper()
	a.Until(name+" exists", func() bool {
		var status int
		status, content = a.Call(http.MethodGet, "/storage/v1/b/$MAYFLY_CONTROL_BUCKET/o/"+url.PathEscape(name)+"?alt=media", "")
		return status == http.StatusOK
	})
	return content
}

// Put writes an object of the data bucket, and returns its gs:// address.
func (a API) Put(name, content string) string {
	a.T.Helper()
	a.OK(http.MethodPost, "/upload/storage/v1/b/$MAYFLY_DATA_BUCKET/o?uploadType=media&name="+url.QueryEscape(name), content)
	return "gs://" + a.Vars["MAYFLY_DATA_BUCKET"] + "/" + name
}

// Names lists the objects under a prefix. bucket is a variable such as $MAYFLY_DATA_BUCKET.
func (a API) Names(bucket, prefix string) []string {
	a.T.Helper()
	type listing struct {
		Items         []struct{ Name string }
		NextPageToken string
	}
	var names []string
	for page, more := (listing{}), true; more; more = page.NextPageToken != "" {
		query := url.Values{"prefix": {prefix}, "pageToken": {page.NextPageToken}}
		page = Decode[listing](a.T, a.OK(http.MethodGet, "/storage/v1/b/"+bucket+"/o?"+query.Encode(), ""))
		for _, item := range page.Items {
			names = append(names, item.Name)
		}
	}
	return names
}

// VMPath returns the API path of a job's VM, once it has one.
func (a API) VMPath(id string) (path string) {
	a.T.Helper()
	a.Until(id+" has a VM", func() bool {
		for _, r := range a.Resources() {
			if r.Kind == "vm" && r.JobID == id {
				path = "/compute/v1/projects/$MAYFLY_PROJECT/zones/" + r.Zone + "/instances/" + r.Name
			}
		}
		return path != ""
	})
	return path
}

// Call is a request that the cloud has served.
type Call struct {
	Caller, Method, URL, Body string
	Start, End                time.Time
}

// IsInsert reports whether the call asked for a VM.
func (c Call) IsInsert() bool {
	return c.Method == http.MethodPost && strings.Contains(c.URL, "/instances?")
}

// Calls lists the requests that the cloud has served, in the order in which they began.
func (a API) Calls() []Call { return Decode[[]Call](a.T, a.OK(http.MethodGet, "/local/v1/calls", "")) }

// checkCalls holds every request that Mayfly itself has made to Google's definitions.
func (c *Cloud) checkCalls() {
	address, err := os.ReadFile(filepath.Join(c.Home, "local", "address.json"))
	if err != nil {
		return // The cloud never started.
	}
	cloud := Decode[map[string]string](c.T, string(address))
	probe, err := net.Dial("tcp", strings.TrimPrefix(cloud["endpoint"], "http://"))
	if err != nil {
		return // The test has stopped it.
	}
	require.NoError(c.T, probe.Close())
	for _, call := range (API{c, map[string]string{"MAYFLY_LOCAL_ENDPOINT": cloud["endpoint"], "MAYFLY_LOCAL_TOKEN": cloud["token"]}}).Calls() {
		if call.Caller != "owner" && call.Caller != "push" && !assert.NoError(c.T, CheckCall(call)) {
			return
		}
	}
}

// VMsRequested counts the different VMs that have been asked for.
func (a API) VMsRequested() int { return len(a.InsertedZones()) }

// InsertedZones lists the zone of each VM that has been asked for, in order.
func (a API) InsertedZones() []string {
	var zones []string
	seen := map[string]bool{}
	for _, call := range a.Calls() {
		if call.IsInsert() && !seen[call.URL] {
			seen[call.URL] = true
			_, after, _ := strings.Cut(call.URL, "/zones/")
			zone, _, _ := strings.Cut(after, "/")
			zones = append(zones, zone)
		}
	}
	return zones
}

// Drivers are the ways in which a job can be moved along. Each must be enough by itself.
var Drivers = map[string][][]string{
	"events only": {{"local", "up", "--sweep", "0s"}},
	"sweep only":  {{"local", "up", "--sweep", "1s"}, {"local", "fault", "drop-hints"}},
}

// DrivenBy leaves the cloud only one of the Drivers.
func (c *Cloud) DrivenBy(driver string) *Cloud {
	for _, command := range Drivers[driver] {
		c.Do(command...)
	}
	return c
}
