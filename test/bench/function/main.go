// Command function is what Cloud Functions builds: the framework's server, and Mayfly's functions.
package main

import (
	"log"
	"os"

	"github.com/GoogleCloudPlatform/functions-framework-go/funcframework"

	_ "mayfly.dev/mayfly/functions"
)

func main() { log.Fatal(funcframework.StartHostPort("127.0.0.1", os.Getenv("PORT"))) }
