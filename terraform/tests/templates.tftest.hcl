mock_provider "google" {}

variables {
  project_id = "acme-gpu"
  name       = "main"
}

run "templates" {
  command = plan

  module {
    source = "./modules/templates"
  }

  variables {
    regions        = ["us-central1", "europe-west2"]
    image          = "projects/acme-gpu/global/images/family/mayfly"
    worker_account = "mayfly-main-worker@acme-gpu.iam.gserviceaccount.com"
    agent          = { url = "gs://data/agents/0", sha256 = "0" }
  }

  assert {
    condition     = contains(keys(output.names["us-central1"]), "a3-highgpu") && keys(output.names["europe-west2"]) == ["e2-standard", "g2-standard", "g4-standard"]
    error_message = "A region needs a template for each family that it sells, and no other."
  }

  assert {
    condition = alltrue([
      for key, t in google_compute_instance_template.this :
      t.disk[0].disk_type == (
        contains(["a3-ultragpu", "a4-highgpu", "g4-standard"], basename(key)) ? "hyperdisk-balanced" :
        contains(["a2-highgpu", "a2-megagpu", "g2-standard", "n1-t4"], basename(key)) ? "pd-ssd" : "pd-balanced"
      )
    ])
    error_message = "The newest families boot only from Hyperdisk, which the oldest refuse. Other GPUs without local SSDs need pd-ssd."
  }

  assert {
    condition = alltrue([
      for t in google_compute_instance_template.this :
      t.scheduling[0].provisioning_model == "SPOT" && t.scheduling[0].preemptible && !t.scheduling[0].automatic_restart
    ])
    error_message = "Spot needs all three settings."
  }

  assert {
    condition     = alltrue([for t in google_compute_instance_template.this : t.scheduling[0].on_host_maintenance == "TERMINATE"])
    error_message = "Compute refuses a GPU VM that would migrate."
  }

  assert {
    condition     = alltrue([for t in google_compute_instance_template.this : t.scheduling[0].instance_termination_action == "DELETE" && one(t.disk).auto_delete])
    error_message = "A preempted VM would leave its disk."
  }

  assert {
    condition     = alltrue([for t in google_compute_instance_template.this : length(t.scheduling[0].max_run_duration) == 0 && length(t.guest_accelerator) == 0])
    error_message = "The controller sets the run limit and the GPUs."
  }

  assert {
    condition     = alltrue([for t in google_compute_instance_template.this : one(t.network_interface).nic_type == "GVNIC"])
    error_message = "A3, A4 and G4 would refuse the interface."
  }

  assert {
    condition     = alltrue([for t in google_compute_instance_template.this : length(one(t.network_interface).access_config) == 0])
    error_message = "Workers have no public address."
  }

  assert {
    condition     = alltrue([for t in google_compute_instance_template.this : endswith(one(t.network_interface).subnetwork, "/regions/${t.region}/subnetworks/mayfly-main")])
    error_message = "A template must name its own region's subnet."
  }

  assert {
    condition     = alltrue([for t in google_compute_instance_template.this : one(t.service_account[0].scopes) == "https://www.googleapis.com/auth/cloud-platform"])
    error_message = "Secret Manager needs the cloud-platform scope."
  }

  assert {
    condition = alltrue([
      for t in google_compute_instance_template.this :
      t.metadata["startup-script"] == "#!/bin/sh\nsystemctl start mayfly-agent\n" &&
      t.metadata["mayfly-agent-url"] == var.agent.url && t.metadata["mayfly-agent-sha256"] == var.agent.sha256
    ])
    error_message = "A VM could not start its agent."
  }
}

run "public_addresses" {
  command = plan

  module {
    source = "./modules/templates"
  }

  variables {
    regions          = ["us-central1"]
    image            = "projects/acme-gpu/global/images/family/mayfly"
    worker_account   = "mayfly-main-worker@acme-gpu.iam.gserviceaccount.com"
    agent            = { url = "gs://data/agents/0", sha256 = "0" }
    extra_networks   = { a3-highgpu = ["gpu-1"] }
    public_addresses = true
  }

  assert {
    condition     = [for nic in google_compute_instance_template.this["us-central1/a3-highgpu/group"].network_interface : length(nic.access_config)] == [1, 0]
    error_message = "Only the first interface leads to the internet, and needs an address."
  }
}
