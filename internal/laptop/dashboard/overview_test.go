package dashboard

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mayfly.dev/mayfly/internal/cloud/provider"
	"mayfly.dev/mayfly/internal/cloud/records"
	"mayfly.dev/mayfly/internal/core/job"
	"mayfly.dev/mayfly/internal/core/ledger"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/laptop/client"
)

var acme, globex = map[string]string{"client": "acme", "team": "vision"}, map[string]string{"client": "globex"}

func TestFiltersCombine(t *testing.T) {
	named := recordOf("tune", job.Failed, acme)
	named.Job.Name = "Llama LoRA"
	s := newSite(t, &fakeCloud{records: []job.Record{
		named, recordOf("done", job.Succeeded, globex), recordOf("next", job.Queued, globex), recordOf("train", job.Running, acme),
	}})
	for query, want := range map[string][]string{
		"":                                 {"train", "next", "tune", "done"},
		"state=active":                     {"train", "next"},
		"state=failed":                     {"tune"},
		"state=nonsense&page=-3":           {"train", "next", "tune", "done"},
		"label=client%3Dacme":              {"train", "tune"},
		"label=client%3Dacm":               nil,
		"label=client%3Dacme&state=active": {"train"},
		"q=lora+ACME":                      {"tune"},
		"q=h100+globex&state=succeeded":    {"done"},
		"q=lora+globex":                    nil,
	} {
		p := s.open("?" + query)
		assert.Equal(t, want, p.texts("#job-table a"), query)
		assert.Equal(t, want == nil, len(p.all("#no-match")) == 1, query)
	}
	assert.Equal(t, []string{"All 2", "Active 1", "Succeeded 0", "Failed 1", "Cancelled 0"}, s.open("?q=acme&state=failed").texts("#states label"))
}

func TestAThousandJobsComeInPagesThatKeepTheFilter(t *testing.T) {
	cloud := &fakeCloud{}
	for i := range 1001 {
		cloud.records = append(cloud.records, recordOf(fmt.Sprint("job-", i), job.Succeeded, acme))
	}
	s := newSite(t, cloud)
	second := s.open("?q=acme&page=2")
	assert.Equal(t, "21–40 of 1,001", second.text("#pager span"))
	assert.Len(t, second.all("#job-table a"), pageRows)
	assert.Len(t, second.all(`#next[href="?page=3&q=acme"]`), 1)
	beyond := s.open("?page=999")
	assert.Equal(t, []string{"job-1000"}, beyond.texts("#job-table a"))
	assert.Empty(t, beyond.all("#next[href]"))
}

func TestTheRateCountsTheVMsThatBillAndOrphansComeFirst(t *testing.T) {
	vm := func(name, machine string, state job.VMState, standing records.Standing) client.Resource {
		return client.Resource{
			Resource: provider.Resource{Kind: provider.KindVM, Name: name, JobID: name, Type: machine, Zone: spotH100.Zone, VM: job.VM{State: state}},
			Standing: standing, Orphan: standing == records.Orphan,
		}
	}
	p := newSite(t, &fakeCloud{
		offers: map[string]placement.Offer{"train": spotH100, "sweep.lane3": spotH100, "stopped": spotH100},
		survey: client.Survey{Resources: []client.Resource{
			vm("train", spotH100.Machine, job.VMRunning, records.Owned), vm("sweep.lane3", spotH100.Machine, job.VMRunning, records.Owned),
			vm("stopped", spotH100.Machine, job.VMStopped, records.Owned), vm("stray", "no-such-machine", job.VMRunning, records.Orphan),
			{Resource: provider.Resource{Kind: provider.KindDisk, Name: "train", Attached: true}},
		}},
	}).open("")
	assert.Equal(t, "Billing now $12.00+ an hour 3 VMs · 2 GPUs · 1 orphan", p.text(".lead"))
	assert.Equal(t, []string{"unknown", "$6.00", "$6.00", "disk only"}, p.texts("#billing td:last-child"))
	assert.Len(t, p.all(`#billing a[href="jobs/sweep"]`), 1, "a lane leads to its array")
}

func TestSpendIsSplitByDayAndByAnyLabel(t *testing.T) {
	s := newSite(t, &fakeCloud{entries: []ledger.Entry{entryOf(acme, 1), entryOf(acme, 1), entryOf(acme, 2), entryOf(globex, 2), entryOf(globex, 10), entryOf(nil, 40)}})
	payersOf := func(query string) []string {
		return s.open(query).texts("#payers td:first-child, #payers td:last-child")
	}
	assert.Equal(t, []string{"acme", "$18.00", "globex", "$12.00", "$30.00"}, payersOf(""))
	assert.Equal(t, []string{"acme", "$18.00", "globex", "$6.00", "$24.00"}, payersOf("?days=7"))
	assert.Equal(t, []string{"vision", "$18.00", "without this label", "$12.00", "$30.00"}, payersOf("?by=team"))
	p := s.open("")
	assert.Equal(t, []string{"$6.00", "$12.00", "$12.00"}, p.texts("#day-table td:last-child"))
	assert.Equal(t, []string{"globex $6.00", "acme $6.00 globex $6.00", "acme $12.00"}, p.texts("#day-table .split"))
	assert.Len(t, p.all("#spend-chart path.series-1"), 2)
	assert.Contains(t, p.text("#figures"), "$25.00 less than on demand")
}

func TestAnOutageNeverPassesForNothingBilling(t *testing.T) {
	assert.Contains(t, newSite(t, &fakeCloud{}).open("").text("#billing"), "Nothing is billing")
	said := newSite(t, &fakeCloud{outage: errors.New("token expired")}).get("").Body.String()
	assert.Contains(t, said, "token expired")
	for _, comfort := range []string{"Nothing is billing", "No jobs yet", "$0.00"} {
		assert.NotContains(t, said, comfort)
	}
}

func TestSearchIgnoresAccents(t *testing.T) {
	s := newSite(t, &fakeCloud{records: []job.Record{
		recordOf("composed", job.Running, map[string]string{"client": "Société Générale"}),
		recordOf("decomposed", job.Running, map[string]string{"client": "Socie\u0301te\u0301 Łódź Straße"}),
		recordOf("plain", job.Running, map[string]string{"client": "societe İzmir"}),
	}})
	all := []string{"composed", "decomposed", "plain"}
	for typed, want := range map[string][]string{"societe": all, "SOCIÉTÉ": all, "lodz strasse": {"decomposed"}, "izmir": {"plain"}, "société x": nil} {
		assert.Equal(t, want, s.open("?q="+url.QueryEscape(typed)).texts("#job-table a"), typed)
	}
}

func TestLongClientNamesCanBeToldApart(t *testing.T) {
	for _, length := range []int{4, 40} {
		cloud := &fakeCloud{}
		for _, end := range []string{"North", "South"} {
			labels := map[string]string{"client": strings.Repeat("Consolidated Holdings ", length) + end}
			cloud.records, cloud.entries = append(cloud.records, recordOf(end, job.Running, labels)), append(cloud.entries, entryOf(labels, 1))
		}
		p := newSite(t, cloud).open("")
		for _, place := range []string{"#payers bdi", "#day-table bdi", "#job-table .chip", `#label option:not([value=""])`} {
			names := p.texts(place)
			assert.Contains(t, names[0], "North", place)
			assert.Contains(t, names[1], "South", place)
		}
	}
}
