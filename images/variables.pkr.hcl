variable "project_id" {
  type        = string
  description = "The project that runs the build and keeps the image."
}

variable "zone" {
  type        = string
  description = "Where the build VM runs. It needs no GPU."
}

variable "subnetwork" {
  type        = string
  default     = "mayfly-image-build"
  description = "A subnet in the zone's region that has NAT and admits SSH from IAP."
}

variable "vm_name" {
  type        = string
  default     = ""
  description = "The name of the build VM and its disk. Without one, Packer makes one up."
}

variable "prepull_images" {
  type        = list(string)
  default     = []
  description = "Container images to keep in the VM image."
}

variable "service_account" {
  type        = string
  default     = ""
  description = "An account for the build VM. Only private images in prepull_images need one."
}

variable "use_os_login" {
  type        = bool
  default     = false
  description = "Sign in to the build VM with OS Login, where the project or a policy demands it."
}
