import type { QuestionField } from "../../index.js";
import { type ReactNode, useId } from "react";

export interface Filled {
  /** The ids of the ticked options. */
  chosen: string[];
  words: string;
}

export const NOT_FILLED: Filled = { chosen: [], words: "" };

export function valuesOf({ chosen, words }: Filled): string[] {
  return words.trim() ? [...chosen, words] : chosen;
}

/** One part of a form. Without `filled` it is only to be read. */
export function Field(props: { field: QuestionField; filled?: Filled; onChange: (filled: Filled) => void }): ReactNode {
  const { field, filled, onChange } = props;
  const { text, options, multiple } = field;
  const name = useId();
  const { chosen, words } = filled ?? NOT_FILLED;

  // Where one value is taken, an option and words replace each other.
  const tick = (id: string, on: boolean) => {
    const others = chosen.filter((other) => other !== id);
    onChange(multiple ? { chosen: on ? [...others, id] : others, words } : { chosen: [id], words: "" });
  };
  const write = (value: string) => onChange({ chosen: multiple ? chosen : [], words: value });
  const label = options.length > 0 ? "Something else" : "Your answer";
  return (
    <fieldset className="ah-field">
      <legend className="ah-prose">{text}</legend>
      {options.map(({ optionId, label, description }, at) => (
        <label key={at} className="ah-check">
          <input
            type={multiple ? "checkbox" : "radio"}
            name={name}
            disabled={!filled}
            checked={chosen.includes(optionId)}
            onChange={(event) => tick(optionId, event.target.checked)}
          />
          <span className="ah-prose">
            {label} {description !== label && <span className="ah-soft">{description}</span>}
          </span>
        </label>
      ))}
      {filled && (
        <input
          className="ah-input"
          type="text"
          aria-label={label}
          placeholder={label}
          value={words}
          onChange={(event) => write(event.target.value)}
        />
      )}
    </fieldset>
  );
}
