package client

import "time"

const (
	// AnswerLimit is how long a submit, a retry or a cancel waits to hear that it is saved.
	AnswerLimit = 5 * time.Second
	// OperatorLimit is how long an operator waits to hear that a command is saved. It allows for a function's cold start.
	OperatorLimit = 20 * time.Second
)
