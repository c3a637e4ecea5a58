resource "google_project_service" "this" {
  for_each = toset([
    "artifactregistry", "cloudbilling", "cloudbuild", "cloudfunctions", "cloudquotas", "cloudresourcemanager",
    "cloudscheduler", "compute", "iam", "iamcredentials", "iap", "logging", "monitoring", "orgpolicy", "pubsub",
    "run", "secretmanager", "storage", "sts", "workloadidentity",
  ])

  project = var.project_id
  service = "${each.key}.googleapis.com"

  # Other things in the project may use them.
  disable_on_destroy = false
}

# An API reports itself enabled before it takes calls, and before its service agent exists.
resource "time_sleep" "apis" {
  create_duration = "60s"

  depends_on = [google_project_service.this]
}
