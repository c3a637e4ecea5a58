output "push" {
  description = "Each push subscription's name, under the keys submit, operator, watch, recheck and sweep."
  value       = { for route, subscription in google_pubsub_subscription.push : route => subscription.name }
}

output "dead_letter" {
  description = "The name of the subscription that holds dead letters."
  value       = google_pubsub_subscription.dead_letter.name
}
