import type { ButtonHTMLAttributes, ReactNode } from "react";

interface ButtonProps extends ButtonHTMLAttributes<HTMLButtonElement> {
  look?: "primary" | "danger" | "quiet";
  /** It does nothing. Unlike a disabled button, it keeps the focus. */
  off?: boolean;
}

export function Button({ look, off, className, onClick, ...rest }: ButtonProps): ReactNode {
  return (
    <button
      type="button"
      className={["ah-button", look && `ah-${look}`, className].filter(Boolean).join(" ")}
      aria-disabled={off || undefined}
      onClick={(event) => (off ? event.preventDefault() : onClick?.(event))}
      {...rest}
    />
  );
}

export function Problem({ text }: { text?: string }): ReactNode {
  return text ? (
    <p role="alert" className="ah-problem">
      {text}
    </p>
  ) : null;
}

export function Form(props: { className?: string; onSubmit: () => void; children: ReactNode }): ReactNode {
  return (
    <form
      className={props.className}
      // An Enter that is still held from opening the form would send it unread.
      onKeyDown={(event) =>
        event.repeat && event.key === "Enter" && event.target instanceof HTMLInputElement && event.preventDefault()
      }
      onSubmit={(event) => {
        event.preventDefault();
        props.onSubmit();
      }}
    >
      {props.children}
    </form>
  );
}
