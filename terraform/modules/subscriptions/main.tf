locals {
  labels = { mayfly-deployment = var.name, managed-by = "mayfly" }

  # The submit function tells an operator's message by the name of the subscription that pushes it.
  routes = {
    submit   = { topic = "submit", function = "submit" }
    operator = { topic = "operator", function = "submit" }
    watch    = { topic = "hints", function = "watch" }
    recheck  = { topic = "rechecks", function = "recheck" }
    sweep    = { topic = "sweep", function = "sweep" }
  }
}

resource "google_pubsub_subscription" "push" {
  for_each = local.routes

  project = var.project_id
  name    = basename(var.topics[each.value.topic])
  topic   = var.topics[each.value.topic]
  labels  = local.labels

  # This is also the push's timeout, so it must outlast the function's 300 s.
  ack_deadline_seconds = 330

  # By default a subscription is deleted after 31 idle days.
  expiration_policy {
    ttl = ""
  }

  retry_policy {
    minimum_backoff = var.backoff.minimum
    maximum_backoff = var.backoff.maximum
  }

  dead_letter_policy {
    dead_letter_topic     = var.topics["dead-letter"]
    max_delivery_attempts = 100
  }

  push_config {
    push_endpoint = var.endpoints[each.value.function]

    oidc_token {
      service_account_email = var.push_account
    }
  }
}

# A topic without a subscription drops its messages.
resource "google_pubsub_subscription" "dead_letter" {
  project = var.project_id
  name    = basename(var.topics["dead-letter"])
  topic   = var.topics["dead-letter"]
  labels  = local.labels

  expiration_policy {
    ttl = ""
  }
}
