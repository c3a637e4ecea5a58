variable "project_id" {
  description = "The project that holds the deployment."
  type        = string
}

variable "name" {
  description = "The deployment's name."
  type        = string
}

variable "regions" {
  description = "The enabled regions. Each needs a subnet named like the network, mayfly-NAME."
  type        = list(string)
}

variable "image" {
  description = "The boot image, or its family, as a path that starts with projects/."
  type        = string
}

variable "worker_account" {
  description = "The email of the account that VMs run as."
  type        = string
}

variable "agent" {
  description = "Where the agent is, and its checksum."
  type        = object({ url = string, sha256 = string })
}

variable "extra_networks" {
  description = "By family, the networks that a multi-node job's VMs also join. Each needs a subnet of its own name where the family is sold."
  type        = map(list(string))
  default     = {}
}

variable "placement_policies" {
  description = "The policy for a multi-node job's VMs of one family in one zone."
  type        = list(object({ family = string, region = string, zone = string, name = string }))
  default     = []
}

variable "public_addresses" {
  description = "Whether each VM gets a public address."
  type        = bool
  default     = false
}
