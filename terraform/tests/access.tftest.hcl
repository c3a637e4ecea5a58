mock_provider "google" {}
mock_provider "time" {}

variables {
  project_id = "acme-gpu"
  regions    = ["us-central1", "europe-west4"]

  # Only their checksums matter.
  source_zip   = "versions.tf"
  agent_binary = "outputs.tf"
}

run "accounts" {
  command = plan

  variables {
    readable_secrets      = ["hf-token", "projects/vault-project/secrets/wandb"]
    readable_repositories = ["us-docker.pkg.dev/images-project/training"]
  }

  assert {
    condition     = toset(keys(google_project_iam_member.build)) == toset(["roles/artifactregistry.writer", "roles/logging.logWriter", "roles/storage.objectViewer"]) && tonumber(trimsuffix(time_sleep.grants.create_duration, "s")) >= 60
    error_message = "The first build needs these roles, a minute beforehand."
  }

  assert {
    condition     = length(google_cloud_run_v2_service_iam_member.push) == 3 && alltrue([for grant in google_cloud_run_v2_service_iam_member.push : grant.role == "roles/run.invoker"])
    error_message = "The push account must be able to call each Cloud Run service."
  }

  assert {
    condition     = google_pubsub_topic_iam_member.dead_letter.role == "roles/pubsub.publisher" && keys(google_pubsub_subscription_iam_member.dead_letter) == ["operator", "submit", "sweep", "watch"]
    error_message = "Dead-lettering needs a grant on the topic and on each subscription."
  }

  assert {
    condition     = google_pubsub_topic_iam_member.storage_agent.topic == "mayfly-main-hints" && google_pubsub_topic_iam_member.sink.topic == "mayfly-main-hints"
    error_message = "Storage and the sink must be able to publish hints."
  }

  assert {
    condition     = endswith(google_service_account_iam_member.controller_uses_worker.service_account_id, "/mayfly-main-worker@acme-gpu.iam.gserviceaccount.com")
    error_message = "The controller may act as the worker only."
  }

  assert {
    condition     = can(regex("^projects/acme-gpu/roles/mayfly_main_controller_[0-9]{12}$", google_project_iam_member.controller.role))
    error_message = "A deleted role blocks its ID, so each needs a fresh one."
  }

  assert {
    condition     = google_project_iam_member.worker.role == "roles/logging.logWriter" && google_project_iam_member.worker_metrics.role == "roles/monitoring.metricWriter" && google_storage_bucket_iam_member.worker.bucket == local.buckets.data
    error_message = "A worker may write only logs, metrics and the data bucket."
  }

  assert {
    condition     = [for grant in google_secret_manager_secret_iam_member.readable : "${grant.project} ${grant.secret_id}"] == ["acme-gpu hf-token", "vault-project wandb"]
    error_message = "A secret's name was misread."
  }

  assert {
    condition     = [for grant in google_artifact_registry_repository_iam_member.readable : "${grant.project} ${grant.location} ${grant.repository}"] == ["images-project us training"]
    error_message = "A repository's name was misread."
  }
}

run "people_and_ci" {
  command = plan

  variables {
    viewers             = ["user:viewer@example.com", "user:operator@example.com"]
    submitters          = ["user:submitter@example.com"]
    operators           = ["user:operator@example.com"]
    github_repositories = { "acme/models" = "11", "acme/evaluations" = "12" }
    gitlab_repositories = { "acme/models" = "21" }
  }

  assert {
    condition     = keys(google_pubsub_topic_iam_member.submitter) == ["github:11", "github:12", "gitlab:21", "user:operator@example.com", "user:submitter@example.com"]
    error_message = "Submitters, operators and CI may submit, and viewers may not."
  }

  assert {
    condition = (
      keys(google_pubsub_topic_iam_member.results) == keys(google_pubsub_topic_iam_member.submitter) &&
      alltrue([for grant in google_pubsub_topic_iam_member.results : "${grant.topic} ${grant.role}" == "mayfly-main-results roles/pubsub.subscriber"])
    )
    error_message = "Whoever may submit may subscribe to results, and may not publish any."
  }

  assert {
    condition     = output.results_topic == "projects/acme-gpu/topics/mayfly-main-results"
    error_message = "A subscription in another project needs the topic's full name."
  }

  assert {
    condition     = length(google_project_iam_member.viewer) == 6 && length(google_storage_bucket_iam_member.viewer) == 12
    error_message = "Everyone may view, by one grant each."
  }

  assert {
    condition = (
      keys(google_storage_bucket_iam_member.viewer_reads_bucket) == keys(google_storage_bucket_iam_member.viewer) &&
      contains(google_project_iam_custom_role.this["viewer"].permissions, "resourcemanager.projects.get")
    )
    error_message = "Whoever connects must be able to tell that the project owns the buckets."
  }

  assert {
    condition     = contains(google_project_iam_custom_role.this["viewer"].permissions, "serviceusage.services.use")
    error_message = "A colleague must be able to name the deployment's project as the quota project."
  }

  assert {
    condition     = contains(google_project_iam_custom_role.this["operator"].permissions, "compute.instances.simulateMaintenanceEvent")
    error_message = "An operator must be able to preempt a VM, as mayfly verify does."
  }

  assert {
    condition     = alltrue([for grant in google_project_iam_member.operator : grant.member == "user:operator@example.com"])
    error_message = "Only operators may operate."
  }

  assert {
    condition     = [for grant in google_pubsub_topic_iam_member.operator : "${grant.member} ${grant.topic}"] == ["user:operator@example.com mayfly-main-operator"]
    error_message = "Only operators may pause, or cancel every job."
  }

  assert {
    condition = alltrue([
      for grant in google_storage_bucket_iam_member.submitter :
      grant.bucket == local.buckets.data && flatten(regexall("objects/([^\"]*)", grant.condition[0].expression)) == ["workdirs/", "receipts/"]
    ])
    error_message = "A submitter may write only workdirs and receipts."
  }

  assert {
    condition     = google_iam_workload_identity_pool_provider.ci["github"].attribute_condition == "assertion.repository_id in [\"12\",\"11\"]"
    error_message = "Only the named GitHub repositories may sign in."
  }

  assert {
    condition     = google_iam_workload_identity_pool_provider.ci["gitlab"].attribute_condition == "assertion.project_id in [\"21\"]"
    error_message = "Only the named GitLab projects may sign in."
  }

  assert {
    condition     = can(regex("^mayfly-main-[0-9]{12}$", google_iam_workload_identity_pool.ci[0].workload_identity_pool_id))
    error_message = "A deleted pool blocks its ID, so each needs a fresh one."
  }
}
