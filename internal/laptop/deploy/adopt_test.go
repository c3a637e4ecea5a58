package deploy

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyOurOwnStraysAreAdopted(t *testing.T) {
	const said = `exit status 1

Error: Error creating Subnetwork: googleapi: Error 409: The resource 'projects/acme/regions/us-east4/subnetworks/mayfly-main' already exists, alreadyExists

  with google_compute_subnetwork.this["us-east4"],
  on network.tf line 20

Error: Error creating function: googleapi: Error 409: Resource 'projects/acme/locations/us-east4/functions/mayfly-main-watch' already exists

  with module.watch.google_cloudfunctions2_function.this,

Error: googleapi: Error 409: Sink mayfly-main-vm-events already exists, alreadyExists

  with google_logging_project_sink.vm_events,

Error: googleapi: Error 409: The resource 'projects/acme/global/networks/mayfly-mainframe' already exists

  with google_compute_network.this,

Error: googleapi: Error 403: Permission denied on 'projects/acme/topics/mayfly-main-hints'

  with module.topics.google_pubsub_topic.this["hints"],
`
	assert.Equal(t, []importBlock{
		{`google_compute_subnetwork.this["us-east4"]`, "projects/acme/regions/us-east4/subnetworks/mayfly-main"},
		{"module.watch.google_cloudfunctions2_function.this", "projects/acme/locations/us-east4/functions/mayfly-main-watch"},
		{"google_logging_project_sink.vm_events", "projects/acme/sinks/mayfly-main-vm-events"},
	}, (&Site{Project: "acme", Name: "main"}).strays(errors.New(said)))
}
