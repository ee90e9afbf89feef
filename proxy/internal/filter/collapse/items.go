package collapse

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/fusebox-operator/fusebox/proxy/spec"
)

// split returns the first item with each wanted key, as the bytes that the server wrote. Nothing is
// decoded to a number, so digits that a float64 would lose stay.
func split(body []byte, rules *spec.Collapse, wanted map[string]int) (map[string][]byte, error) {
	list := bytes.TrimPrefix(body, []byte("\ufeff"))
	if !json.Valid(list) {
		return nil, errors.New("it is not JSON")
	}
	if rules.ItemsField != "" {
		if list = field(list, rules.ItemsField); list == nil {
			return nil, fmt.Errorf("it has no field %q: set collapse.itemsField to the field that lists the items", rules.ItemsField)
		}
		// Many encoders write an empty list as null.
		if string(list) == "null" {
			return nil, nil
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(list))
	if first, _ := decoder.Token(); first != json.Delim('[') {
		return nil, errors.New("its items are not a list: set collapse.itemsField to the field that lists them")
	}
	items := map[string][]byte{}
	for decoder.More() {
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return nil, err
		}
		// Some servers write null for an item that they lack.
		if string(item) == "null" {
			continue
		}
		key, ok := keyText(field(item, rules.KeyField))
		if !ok {
			return nil, fmt.Errorf("an item has no string or number %q: set collapse.keyField to the field that holds its key",
				rules.KeyField)
		}
		if wanted[key] > 0 && items[key] == nil {
			items[key] = item
		}
	}
	return items, nil
}

// field returns the value of one field of valid JSON, or nil. It holds one value at a time, however many there are.
func field(object []byte, name string) json.RawMessage {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil
	}
	var value json.RawMessage
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			return nil
		}
		if token == name {
			return value
		}
	}
	return nil
}

func keyText(value json.RawMessage) (key string, ok bool) {
	switch {
	case len(value) == 0:
		return "", false
	case value[0] == '"':
		err := json.Unmarshal(value, &key)
		return key, err == nil
	}
	return string(value), value[0] == '-' || '0' <= value[0] && value[0] <= '9'
}
