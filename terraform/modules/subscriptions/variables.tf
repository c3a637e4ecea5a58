variable "project_id" {
  description = "The project that holds the deployment."
  type        = string
}

variable "name" {
  description = "The deployment's name."
  type        = string
}

variable "topics" {
  description = "Each topic's full name, by purpose."
  type        = map(string)
}

variable "endpoints" {
  description = "Each function's URL."
  type        = object({ submit = string, watch = string, recheck = string, sweep = string })
}

variable "push_account" {
  description = "The email of the account whose token a push carries."
  type        = string
}

variable "backoff" {
  description = "The shortest and longest wait before a redelivery, such as 10s."
  type        = object({ minimum = string, maximum = string })
}
