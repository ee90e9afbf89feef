// Package overview joins the leader's stores into what a person asks: what is open, why, and whom it hurts.
// The dashboard and the kubectl plugin both read its JSON.
package overview
