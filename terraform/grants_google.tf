# What Google's own service agents need in order to carry events.

data "google_project" "this" {
  project_id = var.project_id

  depends_on = [time_sleep.apis]
}

# Storage's agent does not exist until this is read.
data "google_storage_project_service_account" "this" {
  project = var.project_id

  depends_on = [time_sleep.apis]
}

# time_sleep.apis waits only in a first apply, and an upgrade may be what enables the API that makes agents.
resource "time_sleep" "agents_api" {
  create_duration = "60s"

  depends_on = [google_project_service.this["workloadidentity"]]
}

# Google makes these two agents when it sees fit, and refuses to give a role to one that it has not made yet.
# Those of Compute, Cloud Run, Cloud Build and Cloud Functions are left to Google: the module gives them nothing,
# and an agent that is made on request goes without its usual role.
resource "google_workload_identity_service_agent" "this" {
  for_each = toset(["logging", "pubsub"])

  parent = "projects/${data.google_project.this.number}/locations/global/serviceProducers/${each.key}.googleapis.com"

  depends_on = [time_sleep.agents_api]
}

locals {
  pubsub_agent = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}

resource "google_pubsub_topic_iam_member" "storage_agent" {
  project = var.project_id
  topic   = module.topics.names["hints"]
  role    = "roles/pubsub.publisher"
  member  = "serviceAccount:${data.google_storage_project_service_account.this.email_address}"

  depends_on = [time_sleep.accounts]
}

# The writer is Logging's agent, which Pub/Sub does not know at once.
resource "google_pubsub_topic_iam_member" "sink" {
  project = var.project_id
  topic   = module.topics.names["hints"]
  role    = "roles/pubsub.publisher"
  member  = google_logging_project_sink.vm_events.writer_identity

  depends_on = [time_sleep.grants]
}

# Without both of the next two, nothing is ever dead-lettered.
resource "google_pubsub_topic_iam_member" "dead_letter" {
  project = var.project_id
  topic   = module.topics.names["dead-letter"]
  role    = "roles/pubsub.publisher"
  member  = local.pubsub_agent

  depends_on = [time_sleep.grants]
}

resource "google_pubsub_subscription_iam_member" "dead_letter" {
  for_each = module.subscriptions.push

  project      = var.project_id
  subscription = each.value
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent

  depends_on = [time_sleep.grants]
}

# An agent that was made on request, or before April 2021, cannot sign a push without this.
resource "google_service_account_iam_member" "pubsub_signs_as_push" {
  service_account_id = local.account_paths.push
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = local.pubsub_agent

  depends_on = [time_sleep.grants]
}
