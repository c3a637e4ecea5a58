locals {
  # Cloud Scheduler is not offered in these regions. Its message says nothing, so a neighbour serves as well.
  scheduler_neighbours = { us-east5 = "us-east4" }
}

module "topics" {
  source = "./modules/topics"

  project_id = var.project_id
  name       = var.name

  depends_on = [time_sleep.apis]
}

module "subscriptions" {
  source = "./modules/subscriptions"

  project_id   = var.project_id
  name         = var.name
  topics       = module.topics.paths
  endpoints    = { for entry_point, function in local.functions : entry_point => function.url }
  push_account = local.emails.push

  # With 100 attempts, a message outlasts an outage of about three hours.
  backoff = { minimum = "10s", maximum = "120s" }

  depends_on = [google_cloud_run_v2_service_iam_member.push]
}

module "notification" {
  source = "./modules/notification"

  bucket = module.storage.data_bucket
  topic  = module.topics.paths["hints"]

  # Storage refuses a notification unless its agent can already publish.
  depends_on = [time_sleep.grants]
}

resource "google_logging_project_sink" "vm_events" {
  project                = var.project_id
  name                   = "${local.prefix}-vm-events"
  destination            = "pubsub.googleapis.com/${module.topics.paths["hints"]}"
  unique_writer_identity = true

  # System events carry no labels, so only the VM's name tells ours from others.
  filter = <<-EOT
    resource.type="gce_instance"
    AND protoPayload.resourceName:"/instances/mf-${var.name}-"
    AND (
      log_id("cloudaudit.googleapis.com/system_event")
      OR (
        log_id("cloudaudit.googleapis.com/activity")
        AND operation.last=true
        AND protoPayload.methodName:("instances.insert" OR "instances.delete")
      )
    )
  EOT
}

resource "google_cloud_scheduler_job" "sweep" {
  project     = var.project_id
  region      = lookup(local.scheduler_neighbours, local.home_region, local.home_region)
  name        = "${local.prefix}-sweep"
  description = "Wakes Mayfly's sweep"
  schedule    = "* * * * *"
  time_zone   = "Etc/UTC"

  pubsub_target {
    topic_name = module.topics.paths["sweep"]

    # Scheduler refuses a message with neither data nor attributes.
    data = base64encode("{}")
  }

  depends_on = [module.subscriptions]
}
