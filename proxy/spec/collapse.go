package spec

// Collapse gathers requests for single items into one batch call.
type Collapse struct {
	Window   Duration `json:"window"`
	MaxBatch int      `json:"maxBatch"`
	// Key is from a PathParam or the Query.
	Key Key `json:"key"`
	// BatchPath holds {{keys}} once.
	BatchPath string `json:"batchPath"`
	// ItemsField is empty when the reply is itself the list.
	ItemsField string `json:"itemsField,omitempty"`
	KeyField   string `json:"keyField"`
}
