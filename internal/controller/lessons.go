package controller

import (
	"context"
	"time"

	"mayfly.dev/mayfly/internal/cloud/store"
	"mayfly.dev/mayfly/internal/core/placement"
	"mayfly.dev/mayfly/internal/core/protocol"
)

// lessonPatience is short, as lessons only order the offers and must not hold a job up.
const lessonPatience = 3 * time.Second

func (c *Controller) readLessons(ctx context.Context) []placement.Lesson {
	ctx, cancel := context.WithTimeout(ctx, lessonPatience)
	defer cancel()
	lessons, err := store.ReadLessons(ctx, c.Control, c.Clock.Now())
	if err != nil {
		c.Log.Warn("read failed", "error", err)
	}
	return lessons
}

func (c *Controller) teach(ctx context.Context, lessons []placement.Lesson) {
	for _, lesson := range lessons {
		ctx, cancel := context.WithTimeout(ctx, lessonPatience)
		if _, err := c.Control.Write(ctx, protocol.LessonName(lesson), nil, store.IfAbsent); store.Ignore(err, store.ErrConflict) != nil {
			c.Log.Warn("lesson not stored", "error", err)
		}
		cancel()
	}
}
