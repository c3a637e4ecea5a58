mock_provider "google" {}
mock_provider "time" {}

variables {
  project_id = "acme-gpu"
  regions    = ["us-central1", "europe-west4"]

  # Only their checksums matter.
  source_zip   = "versions.tf"
  agent_binary = "outputs.tf"
}

run "first_plan" {
  command = plan

  assert {
    condition     = startswith(jsondecode(output.deployment).templates["us-central1"]["a3-highgpu"], "mayfly-main-a3-highgpu-us-central1-")
    error_message = "The plan must know the whole description, or the provider fails upgrades."
  }

  assert {
    condition     = local.buckets == { control = "acme-gpu-mayfly-main-control", data = "acme-gpu-mayfly-main-data" }
    error_message = "The CLI finds the buckets by these names."
  }

  assert {
    condition     = google_storage_bucket_object.source.name == "source/${filesha256(var.source_zip)}.zip"
    error_message = "New source would not be deployed."
  }

  assert {
    condition     = alltrue([for api in google_project_service.this : !api.disable_on_destroy])
    error_message = "A destroy would switch off APIs that others use."
  }

  assert {
    condition     = google_logging_project_sink.vm_events.unique_writer_identity && strcontains(google_logging_project_sink.vm_events.filter, "\"/instances/mf-main-\"")
    error_message = "The sink must export this deployment's VMs, as a writer of its own."
  }

  assert {
    condition     = google_cloud_scheduler_job.sweep.schedule == "* * * * *" && google_cloud_scheduler_job.sweep.pubsub_target[0].data != ""
    error_message = "The sweep needs a message with data each minute."
  }

  assert {
    condition     = keys(google_compute_router_nat.this) == ["europe-west4", "us-central1"] && !google_compute_network.this.auto_create_subnetworks
    error_message = "Only the enabled regions get a subnet and a NAT."
  }

  assert {
    condition     = alltrue([for nat in google_compute_router_nat.this : nat.nat_ip_allocate_option == "AUTO_ONLY"])
    error_message = "A reserved address bills while idle."
  }

  assert {
    condition     = alltrue([for subnet in google_compute_subnetwork.this : subnet.private_ip_google_access])
    error_message = "Workers must reach Storage without the NAT."
  }

  assert {
    condition     = length(distinct(values(local.subnet_ranges))) == length(local.catalog_regions)
    error_message = "Two regions of the catalog share a range."
  }

  assert {
    condition = alltrue([
      for rule in [google_compute_firewall.between_workers] :
      one(rule.allow).protocol == "all" && one(rule.source_service_accounts) == local.emails.worker && one(rule.target_service_accounts) == local.emails.worker
    ])
    error_message = "The nodes of a job must reach each other on every port."
  }

  assert {
    condition     = length(setintersection(keys(jsondecode(output.deployment)), ["caps", "group_templates", "retain"])) == 0
    error_message = "An option that is not set must be left out of the description."
  }

  assert {
    condition     = length(google_compute_resource_policy.compact) + length(google_compute_network.gpudirect) + length(google_compute_subnetwork.gpudirect) == 0
    error_message = "The options for multi-node jobs are off by default."
  }

  assert {
    condition     = length(google_iam_workload_identity_pool.ci) == 0
    error_message = "No repository is named, so there must be no pool."
  }
}

run "a_home_region_without_scheduler" {
  command = plan

  variables {
    regions = ["us-east5"]
  }

  assert {
    condition     = google_cloud_scheduler_job.sweep.region == "us-east4"
    error_message = "The job must move to a neighbour."
  }
}

run "a_home_region_with_scheduler" {
  command = plan

  variables {
    regions = ["europe-west4"]
  }

  assert {
    condition     = google_cloud_scheduler_job.sweep.region == "europe-west4"
    error_message = "A policy that allows only the home region would refuse the job."
  }
}

run "alerts" {
  command = plan

  variables {
    runbooks_url          = "https://git.example.com/runbooks"
    notification_channels = ["projects/acme-gpu/notificationChannels/1"]
  }

  assert {
    condition = alltrue([
      for name in keys(local.alerts) : anytrue([
        for policy in concat(values(google_monitoring_alert_policy.logged), [google_monitoring_alert_policy.sweep_stalled, google_monitoring_alert_policy.dead_letters]) :
        strcontains(policy.documentation[0].content, "(https://git.example.com/runbooks/${name}.md)") && length(policy.notification_channels) == 1
        if policy.display_name == "mayfly-main-${name}"
      ])
    ])
    error_message = "Each alert needs a policy that notifies, and links to its runbook."
  }

  assert {
    condition = alltrue([
      strcontains(google_monitoring_alert_policy.idle_gpus.documentation[0].content, "(https://git.example.com/runbooks/idle-gpus.md)"),
      strcontains(google_monitoring_alert_policy.idle_gpus.conditions[0].condition_prometheus_query_language[0].query, "deployment=\"main\""),
      length(google_monitoring_alert_policy.idle_gpus.notification_channels) == 1,
    ])
    error_message = "The alert on idle GPUs must watch this deployment alone, notify, and link to its runbook."
  }

  assert {
    condition     = alltrue([for policy in google_monitoring_alert_policy.logged : length(policy.alert_strategy[0].notification_rate_limit) == 1])
    error_message = "Monitoring refuses a policy on logs that has no rate limit."
  }

  assert {
    condition     = google_monitoring_alert_policy.sweep_stalled.conditions[0].condition_prometheus_query_language[0].disable_metric_validation
    error_message = "A policy on a new metric would fail the first apply."
  }

  assert {
    condition     = tonumber(regex("\\[([0-9]+)m\\]", google_monitoring_alert_policy.sweep_stalled.conditions[0].condition_prometheus_query_language[0].query)[0]) >= 12
    error_message = "A log's count can be ten minutes late, so the window must cover that and two sweeps."
  }

  assert {
    condition     = strcontains(google_monitoring_alert_policy.dead_letters.conditions[0].condition_threshold[0].filter, "resource.type=")
    error_message = "Monitoring refuses a threshold without a resource type."
  }
}
