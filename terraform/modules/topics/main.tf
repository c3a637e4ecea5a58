resource "google_pubsub_topic" "this" {
  for_each = toset(["submit", "operator", "results", "hints", "rechecks", "sweep", "dead-letter"])

  project = var.project_id
  name    = "mayfly-${var.name}-${each.key}"
  labels  = { mayfly-deployment = var.name, managed-by = "mayfly" }
}
