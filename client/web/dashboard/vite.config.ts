import { defineConfig } from "vite";

export default defineConfig({
  resolve: { tsconfigPaths: true },
  // The content security policy allows no data: URL.
  build: { assetsInlineLimit: 0, chunkSizeWarningLimit: 1000, reportCompressedSize: false },
});
