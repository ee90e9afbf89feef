// Package collapse gathers requests for single items into one batch call, and gives each caller its item.
//
// A batch has no goroutine or connection of its own. Its members wait out the window, and the first to wake sends the
// batch in place of its own request. If that caller leaves before the answer, another member sends it.
package collapse
